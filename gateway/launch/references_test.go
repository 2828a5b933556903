package launch

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzReferences(f *testing.F) {
	grammar := regexp.MustCompile(`(?s)\\.|\$\{[A-Za-z_][\w.-]*\}|\$[A-Za-z_]\w*|\{\{[A-Za-z_]\w*\}\}`)
	for _, seed := range []string{`$A:${b.c-d}/{{E_1}}`, `\$A \\$B $1 ${} {{}} ${1} {{a.b}} $`, `{{{A}}} ${{A}} $$A$keep${A é$A\`} {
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
