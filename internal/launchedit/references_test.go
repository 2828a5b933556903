package launchedit

import (
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func FuzzReferences(f *testing.F) {
	grammar := regexp.MustCompile(`(?s)\\.|\$\{[A-Za-z_][\w.-]*\}|\$[A-Za-z_]\w*|\{\{[A-Za-z_]\w*\}\}`)
	for _, seed := range []string{
		`$A:${b.c-d}/{{E_1}}`, `\$A \\$B $1 ${} {{}} ${1} {{a.b}} $`, `{{{A}}} ${{A}} $$A$keep${A é$A\`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		mark := func(name, written string) (string, bool) { return "<" + name + "|" + written + ">", name != "keep" }
		want := grammar.ReplaceAllStringFunc(source, func(written string) string {
			if marked, found := mark(strings.Trim(written, "${}"), written); found && written[0] != '\\' {
				return marked
			}
			return written
		})
		if got := replaceReferences(source, mark); got != want {
			t.Errorf("%q gives %q, want %q", source, got, want)
		}
	})
}

func TestReferencesCannotMultiplyWithoutLimit(t *testing.T) {
	often := func(name string) string { return strings.Repeat("$"+name+" ", 500) }
	for cause, env := range map[string][]string{
		"the variable HOME_DIR": {"HOME_DIR", strings.Repeat("$HOME_DIR", 100_000)},
		"the variable X":        {"HOME_DIR", often("HOME_DIR"), "X", often("HOME_DIR")},
		"the variable": {
			"CONTAINER_ID", "$CONTAINER_ID" + often("LOG_DIRS"),
			"LOG_DIRS", "$LOG_DIRS" + often("LOCAL_DIRS"),
			"X", often("CONTAINER_ID"),
		},
	} {
		c, plan := container("true", env...), &Plan{Env: map[string]string{"HOME_DIR": strings.Repeat("d", 100)}}
		err := plan.Apply(c, release("3.4.2"), release("2.0.5-alpha"))
		if err == nil || !strings.Contains(err.Error(), cause) || proto.Size(c) > 2*maxExpansion {
			t.Errorf("%s: %d bytes, %v", cause, proto.Size(c), err)
		}
	}
}
