package constraint

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func init() {
	_ = flag.Set("rapid.seed", "1") // unless the command line says otherwise
}

var types = Types{"glibc.version": Version, "jdk.version": Version, "disks": Long}

var nodes = NewIndex([]map[string]string{
	{"glibc.version": "2.9", "JDK.version": "8u20", "x86_64": "true", "disks": "4", "os": "linux", "Java5": ""},
	{
		"glibc.version": "2.28", "jdk.version": "1.8.0_202", "x86_64": "true", "disks": "12", "os": "freebsd",
		"spot": "false",
	},
	{"glibc.version": "2.20.0", "jdk.version": "11.0.2", "disks": "8", "os": "linux", "spot": "true", "java6": "true"},
	{"disks": "many", "os": "Red Hat"},
}, types)

func TestMatch(t *testing.T) {
	for text, want := range map[string]string{
		"glibc.version >= 2.20 && JDK.version >= 8u20 && x86_64": "[1]",
		"Java5 || Java6": "[0 2]",
		"disks >= 8 && os in (linux, freebsd) && !spot": "[1]",
		"":                            "[0 1 2 3]",
		` "disks>8" `:                 "[1]",
		"disks\u00a0<= 8\r\n":         "[0 2]",
		"disks < 8 || x86_64 && spot": "[0]",
		"(disks<8 || x86_64) && !!os": "[0 1]",
		"disks != 8":                  "[0 1 3]",
		"os NOT IN (linux, linux)":    "[1 3]",
		"os = 'Red Hat'":              "[3]",
		"os == Linux":                 "[]",
		"jdk.version == 8u202":        "[1]",
		"jdk.version > 1.8":           "[0 1 2]",
		"jdk.version >= 9":            "[2]",
		"glibc.version == 2.20":       "[2]",
		"absent || !absent && spot":   "[2]",
	} {
		e, err := Parse(text, types)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := fmt.Sprint(slices.Collect(nodes.Match(e).All())); got != want {
			t.Errorf("%q matches %s, want %s", text, got, want)
		}
	}
}

func TestVersionsAreInOrder(t *testing.T) {
	ascending := strings.Fields(`0 1.8 2.0.5-alpha 2.0.5-rc9 2.0.5-RC10 2.0.5 2.0.5-cdh4 2.9 v2.20
		7u80 8u20 8u100 1.8.0_202 8u202-b08 11`)
	for i := 1; i < len(ascending); i++ {
		lower, badLower := parseVersion("version", ascending[i-1])
		higher, badHigher := parseVersion("version", ascending[i])
		if badLower != nil || badHigher != nil || lower.compare(higher) >= 0 {
			t.Errorf("%s is not below %s (%v, %v)", ascending[i-1], ascending[i], badLower, badHigher)
		}
	}
}

func TestErrorsGiveThePositionAndAWayOut(t *testing.T) {
	for text, want := range map[string][2]string{
		"x86_64 & spot":                     {"position 8", "did you mean &&"},
		"x86_64 or spot":                    {"position 8", "did you mean ||"},
		"not spot":                          {"position 1", "did you mean !"},
		"disks => 8":                        {"position 7", "did you mean >="},
		"é == “a”":                          {"position 6", `did you mean "`},
		"os in [a]":                         {"position 7", "did you mean ("},
		"os in (a b)":                       {"position 10", "a comma or )"},
		"(spot":                             {"position 6", "the expression ends"},
		"spot &&":                           {"position 8", "an attribute's name"},
		"os == 'linux":                      {"position 7", "never closed"},
		"disks >= lots":                     {"position 10", "not a whole number"},
		"jdk.version >= latest":             {"position 16", "such as 2.20"},
		"os > linux":                        {"position 4", "attribute_types"},
		"glibc.verson >= 2":                 {"position 14", `"glibc.version"`},
		"spot && x86-64":                    {"position 9", `the nearest is "x86_64"`},
		strings.Repeat("(", 40) + "a":       {"position 34", "limit of 32"},
		strings.Repeat("!", 4000) + "a":     {"position 34", "limit of 32"},
		strings.Repeat("spot||", 700) + "a": {"4201 bytes", "limit of 4096"},
	} {
		e, err := Parse(text, types)
		if err == nil {
			err = e.CheckNames(slices.Sorted(maps.Keys(nodes.columns)))
		}
		if got := fmt.Sprint(err); !strings.Contains(got, want[0]) || !strings.Contains(got, want[1]) {
			t.Errorf("%.50q: got %s, want %q", text, got, want)
		}
	}
}

func TestTheIndexAgreesWithAVisitToEachNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		disks := rapid.SliceOfN(rapid.IntRange(-1, 20), 0, 3*stride).Draw(t, "disks")
		disks = slices.Repeat(disks, rapid.IntRange(1, 30).Draw(t, "copies"))
		low := rapid.IntRange(0, 20).Draw(t, "low")
		high := rapid.IntRange(0, 20).Draw(t, "high")
		one := rapid.IntRange(0, 20).Draw(t, "one")
		var want []int
		attributes := make([]map[string]string, len(disks))
		for node, count := range disks {
			if count >= 0 {
				attributes[node] = map[string]string{"disks": strconv.Itoa(count)}
			}
			inRange := count > low && count <= high
			inList := count == one || count == low
			if inRange || inList || count < 0 {
				want = append(want, node)
			}
		}
		text := fmt.Sprintf("disks > %d && disks <= %d || disks in (%d, %[1]d) || !(disks >= 0)", low, high, one)
		e, _ := Parse(text, types)
		if got := slices.Collect(NewIndex(attributes, types).Match(e).All()); !slices.Equal(got, want) {
			t.Fatalf("%s matches %v, want %v", e, got, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("glibc.version >= 2.20 && JDK.version >= 8u20 && x86_64")
	f.Add(`!(disks in (1, 2) || os not in ("a b", 'c')) && os != x`)
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Parse(text, types)
		if err != nil && !strings.Contains(err.Error(), "position") && len(text) <= MaxBytes {
			t.Fatalf("no position in %v", err)
		}
		if e == nil {
			return
		}
		// An expression and its opposite share the nodes out between them.
		if opposite, err := Parse("!("+e.String()+")", types); err == nil {
			yes, no := nodes.Match(e), nodes.Match(opposite)
			if yes.Len()+no.Len() != 4 || yes.Overlaps(no) {
				t.Fatalf("%q and its opposite overlap", text)
			}
		} else if !strings.Contains(err.Error(), "limit") {
			t.Fatalf("%q cannot be negated: %v", text, err)
		}
	})
}
