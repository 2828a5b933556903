package glob

import "testing"

func TestOnlyStarsAndQuestionMarksAreSpecial(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"etl-*", "etl-", true},
		{"etl-*", "etl-a/b\nc", true},
		{"etl-*", "my-etl-a", false},
		{"etl", "etl-a", false},
		{"etl", "ETL", false},
		{"a?c", "aéc", true},
		{"a?c", "ac", false},
		{"a.c", "abc", false},
		{"[ab]", "a", false},
		{"[ab] (x|y)", "[ab] (x|y)", true},
		{`a\*`, `a\bc`, true},
		{`a\*`, "a*", false},
		{"a\xff", "ab", true}, // a byte that is not UTF-8 counts as a question mark
	} {
		if got := Compile(false, c.pattern).MatchString(c.text); got != c.want {
			t.Errorf("%q on %q: got %t", c.pattern, c.text, got)
		}
	}
}

func TestSeveralPatternsOrNone(t *testing.T) {
	either := Compile(true, "a", "b*")
	for text, want := range map[string]bool{"A": true, "Bc": true, "ab": false} {
		if got := either.MatchString(text); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
	if none := Compile(false); none != nil {
		t.Errorf("no patterns gave %s", none)
	}
}
