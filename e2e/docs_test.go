package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	for _, page := range append(Must(filepath.Glob("../docs/*.md"))(t), "../README.md") {
		for _, found := range link.FindAllStringSubmatch(string(Must(os.ReadFile(page))(t)), -1) {
			text, err := os.ReadFile(filepath.Join(filepath.Dir(page), cmp.Or(found[1], filepath.Base(page))))
			anchors := []string{""}
			for _, title := range heading.FindAllStringSubmatch(string(text), -1) {
				anchors = append(anchors,
					strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(title[1]), ""),
						" ", "-"))
			}
			if err != nil || !slices.Contains(anchors, found[2]) {
				t.Errorf("%s: %s leads nowhere", page, found[0])
			}
		}
	}
}
