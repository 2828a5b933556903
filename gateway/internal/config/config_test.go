package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func load(t testing.TB, dir, text string) (*Config, error) {
	path := filepath.Join(dir, "g.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Flags{File: path})
}

const clean = `retention: 48h
clusters:
  - name: prod
    rpc: [rm1:8032, rm2:8032]
    web: [http://rm1:8088]
    release: "2.10"
    forward_real_user: true
routes:
  - match: {queue: ["etl*"]}
    to: [prod]
`

func TestValues(t *testing.T) {
	dir := t.TempDir()
	c, err := load(t, dir, clean)
	if err != nil {
		t.Fatal(err)
	}
	want := Cluster{
		Name:            "prod",
		RPC:             []string{"rm1:8032", "rm2:8032"},
		Web:             []string{"http://rm1:8088"},
		Release:         "2.10",
		ForwardRealUser: true,
		MaxCalls:        4096,
		Weight:          new(1.0),
		Attributes:      map[string]string{},
	}
	if !reflect.DeepEqual(c.Clusters[0], want) {
		t.Errorf("got %+v", c.Clusters[0])
	}
	if c.Retention != 48*time.Hour || c.Listen != "127.0.0.1:8032" || c.State != filepath.Join(dir, "yarngate-state") {
		t.Errorf("got %+v", c)
	}
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	dir := t.TempDir()
	want, _ := load(t, dir, clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"CRLF": edit("\n", "\r\n"), "a byte order mark": "\ufeff" + clean, "UTF-16": utf16,
		"document marks":      "# settings\n---\n" + clean + "...\n",
		"a Latin-1 comment":   "# caf\xe9\n" + clean,
		"unquoted 2.10":       edit(`"2.10"`, "2.10"),
		"one item, unlisted":  edit(`["etl*"]`, "etl*", "[prod]", "prod"),
		"no ports, no scheme": edit("rm1:8032", "rm1", "http://", ""),
		"a pasted page":       edit("8088", "8088/cluster/"),
		"days and yes":        edit("48h", "2d", "true", "yes"),
		"anchors":             edit("name: prod", "name: &n prod\n    <<: {release: 3.4.2}", "[prod]", "[*n]"),
		"no-break spaces":     edit(": ", ":\u00a0"),
		"braces": "retention: 48h\nclusters: [{name: prod, rpc: [rm1:8032,rm2:8032], " +
			"web: http://rm1:8088, release: 2.10, forward_real_user: true}]\n" +
			"routes: [{\"match\":{queue: etl*}, to: prod}]",
		"a Windows-1252 ellipsis": "# wait\x85\n" + clean,
		"an empty last document":  clean + "---\n",
		"a tab on an empty line":  edit("routes", " \t\nroutes"),
		"a pasted query":          edit("8088", "8088/cluster?user.name=x"),
		"empty keys":              clean + "listen:\nqueue:\n",
	} {
		if got, err := load(t, dir, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\n%+v", name, err, got)
		}
	}
}

func TestErrorsGiveFileLineAndCause(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(clean, old, replacement, 1) }
	deep := 200_000
	if testing.Short() {
		deep = 11_000 // still past the parser's own limit
	}
	bomb := "routes: [&r {match: {user: [" + strings.Repeat("a,", 1000) + "a]}}" + strings.Repeat(", *r", 1000) + "]"
	for _, c := range [][2]string{
		{edit("rpc:", "rcp:"), `:4: clusters[0]: unknown key "rcp"; the nearest known key is "rpc"`},
		{edit("routes", "Route"), `:8: unknown key "Route"; the nearest known key is "routes"`},
		{edit("[prod]", "[prd]"), `:10: routes[0].to[0]: no cluster is called "prd"; the nearest is "prod"`},
		{edit("48h", "48"), `:1: retention: "48" is not a time such as`},
		{edit("48h", "-1h"), `:1: retention: -1h0m0s is below`},
		{edit("rm2:8032", "rm2:80322"), `:4: clusters[0].rpc[1]: "rm2:80322" has no port`},
		{edit("rm2:8032", "http://rm2:8088"), `is a URL; give HOST:PORT`},
		{edit("rm2:8032", "0.0.0.0:8032"), `is where a server listens`},
		{edit("rm2:8032", "127.0.0.1:8032"), `already the gateway's own address`},
		{edit("rm2:8032", "rm1:8032"), `already an address of cluster "prod"`},
		{edit("[rm1:8032, rm2:8032]", "a:1,b:1"), `write several as`},
		{edit("http:", "ftp:"), `:5: clusters[0].web[0]: give a URL`},
		{edit(`"2.10"`, "latest"), `:6: clusters[0].release: "latest" is not a Hadoop release`},
		{edit("true", "maybe"), `:7: clusters[0].forward_real_user: "maybe" is neither`},
		{edit("name: prod", "name: [a, b]"), `:3: clusters[0].name: expected one value`},
		{edit(`["etl*"]`, "[*etl]"), `put quotes round a pattern`},
		{edit("    web", "\tweb"), `:5: `},
		{edit("prod", "pr\xf6d"), `:3: the text is not UTF-8`},
		{clean + "retention: 1h\n", `:11: mapping key "retention" already defined`},
		{clean + "---\nlisten: x\n", `:12: a second YAML document`},
		{"clusters: [{name: a}]", ":1: clusters[0]: give `web`, the ResourceManager's web address"},
		{"clusters: [rm:8032]", "clusters[0]: expected `key: value` lines"},
		{"", `:1: clusters: name at least one cluster`},
		{"x: " + strings.Repeat("[", 5*deep/2), `:1: nesting is over the limit`},
		{"x: " + strings.Repeat("{a: ", deep), `:1: nesting is over the limit`},
		{edit(`["etl*"]`, "[]"), `:9: routes[0].match.queue: give a pattern`},
		{clean + "queue: {max_bytes: lots}", `:11: queue.max_bytes: "lots" is not a size`},
		{clean + "state: mysql://db", `:11: state: give a folder, or a postgres:// URL`},
		{strings.Repeat("#\n", 600_000), `over the limit of 1048576 bytes`},
		{edit("    web", "   web"), `:5: did not find expected '-' indicator; check the line's`},
		{edit("    web", "      web"), `:5: did not find expected key; check the line's`},
		{edit("rm2:8032]", "rm2:8032"), `:4: did not find expected ',' or ']'`},
		{edit("name: prod", "name: 'prod"), `:3: found unexpected end of stream; check the line's`},
		{edit("[prod]", "*prod"), `:10: unknown anchor 'prod'`},
		{edit("[prod]", "*"), `put quotes round a pattern`},
		{edit("name: prod", "name: &a.b prod"), `:3: did not find expected alphabetic or numeric character`},
		{edit("queue: [", "queue:["), `:9: did not find expected ',' or '}'; check`},
		{clean + "queue: {hold: :90}", `:11: did not find expected node content`},
		{"%YAML 1.2\n---\n" + clean, `:1: found incompatible YAML document`},
		{"# a\x1b\n" + clean, `:1: control characters are not allowed`},
		{edit("true", "y"), `"y" is neither true nor false`},
		{clean + "user: @me", `:11: found character that cannot start any token`},
		{clean + "...\nlisten: x\n", `:12: did not find expected <document start>`},
		{clean + "    constraint: ! spot", `:11: YAML takes "!" for a tag`},
		{clean + "    constraint: !spot", `:11: YAML takes "!spot" for a tag`},
		{clean + "    constraint: !(a || b)", `:11: YAML takes "!(a" for a tag`},
		{clean + "max_connections: 1.0", `:11: max_connections: "1.0" is not a whole number`},
		{clean + "max_connections: 0x10", `:11: max_connections: "0x10" is not a whole number`},
		{clean + "catalog: x", `:11: unknown key "catalog"`},
		{clean + "queue: &q {<<: *q}", `aliases expand past the limit`},
		{"```yaml\n" + clean + "```\n", `:1: this line is Markdown's mark`},
		{"clusters: [~]", `clusters[0]: the cluster has no name`},
		{"~", `:1: clusters: name at least one cluster`},
		{"x: " + strings.Repeat("[", 70) + strings.Repeat("]", 70), `:1: nesting is over the limit of 64`},
		{bomb, `aliases expand past the limit`},
	} {
		text, want := c[0], c[1]
		_, err := load(t, t.TempDir(), text)
		if err == nil || !strings.Contains(err.Error(), "g.yaml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

// Each text must decode as the plainer one beside it does.
func TestValuesAreReadByTheirTypeAndNotByTheirLooks(t *testing.T) {
	for _, c := range [][2]string{
		{"max_connections: 010", "max_connections: 10"},
		{"max_connections: 1_000", "max_connections: 1000"},
		{`max_connections: " 12"`, "max_connections: 12"},
		{"queue: {resend_unknown: oN}", "queue: {resend_unknown: true}"},
		{"queue: {hold: 0, ramp: 1h 30m, max_bytes: 1.5 KiB}", "queue: {hold: 0s, ramp: 90m, max_bytes: 1536}"},
		{"admins: [on, no, 010, 2001-01-01, .inf]", `admins: ["on", "no", "010", "2001-01-01", ".inf"]`},
		{"admins: [a, ~, b]", `admins: [a, "", b]`},
		{"user: null\nqueue: {hold: ~}", ""},
		{"clusters: {attributes: {gpu:, ssd:}}", `clusters: [{attributes: {gpu: "", ssd: ""}}]`},
		{ // a merge is deep, and a null leaves what it brought
			"clusters: [&a {name: a, env: {A: x}, tls: {ca: c}}, {env: {B: y}, tls: {key: k}, name: ~, <<: *a}]",
			"clusters: [{name: a, env: {A: x}, tls: {ca: c}}, {name: a, env: {A: x, B: y}, tls: {ca: c, key: k}}]",
		},
	} {
		want := decoded(t, c[1])
		if got := decoded(t, c[0]); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives\n%+v, want\n%+v", c[0], got, want)
		}
	}
}

func TestQuestionMarksStayInValues(t *testing.T) {
	for text, want := range map[string][]string{
		"admins: [node-??, ?x, why ? not]":        {"node-??", "?x", "why ? not"},
		"admins: RULE:[1:$1@$0](a?,b:[c])s/@.*//": {"RULE:[1:$1@$0](a?,b:[c])s/@.*//"},
		"admins: |\n  {a:[b]}\n  ? c\n  !d\n":     {"{a:[b]}\n? c\n!d"},
	} {
		if got := decoded(t, text).Admins; !slices.Equal(got, want) {
			t.Errorf("%s gives %q", text, got)
		}
	}
}

func decoded(t *testing.T, text string) *Config {
	t.Helper()
	c := defaults()
	errs := newErrorList("g.yaml")
	decode(text, c, errs)
	if err := errs.err(); err != nil {
		t.Errorf("%s: %v", text, err)
	}
	return c
}

func TestFlags(t *testing.T) {
	c, err := Load(Flags{Listen: "[::1]:0", Clusters: []string{"old:8032", "ha=rm1, [::1]:9"}})
	got := fmt.Sprint(c.Clusters[0].Name, c.Clusters[1].RPC, c.Listen)
	if err != nil || got != "old:8032[rm1:8032 [::1]:9][::1]:0" {
		t.Errorf("got %s, %v", got, err)
	}
	dir := filepath.Join(t.TempDir(), "a=b", "conf")
	_, err = Load(Flags{Clusters: []string{"site=" + dir}})
	if !strings.Contains(fmt.Sprint(err), "give the folder that has the cluster's yarn-site.xml") {
		t.Errorf("an empty folder gives %v", err)
	}
	const site = "<configuration><property>" +
		"<name>yarn.resourcemanager.hostname</name><value>rm9</value></property></configuration>"
	err = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(site), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	for flag, want := range map[string]string{
		"a=http://rm:8088":                        "a [] [http://rm:8088]",
		"a=https://rm1:8090/, https://rm2:8090":   "a [] [https://rm1:8090 https://rm2:8090]",
		"http://rm:8088/cluster/apps?user.name=x": "rm:8088 [] [http://rm:8088]",
		"a=http://rm:8088/ui2/#/cluster-overview": "a [] [http://rm:8088]",
		"a=" + dir: "a [rm9:8032] [http://rm9:8088]",
		dir:        "conf [rm9:8032] [http://rm9:8088]",
	} {
		c, err := Load(Flags{Clusters: []string{flag}})
		got := fmt.Sprintln(c.Clusters[0].Name, c.Clusters[0].RPC, c.Clusters[0].Web)
		if err != nil || got != want+"\n" {
			t.Errorf("%s: got %s, %v", flag, got, err)
		}
	}
	for _, flags := range []Flags{
		{Clusters: []string{"a=http://rm", "b=http://rm/"}},
		{Clusters: []string{"a"}, Advertise: "0.0.0.0"},
		{},
		{File: "f", Clusters: []string{"a"}},
		{Clusters: []string{"8032"}},
		{Clusters: []string{"a=x", "a=y"}},
	} {
		if _, err := Load(flags); err == nil {
			t.Errorf("%+v was accepted", flags)
		}
	}
}

func TestPlacementSettings(t *testing.T) {
	dir := t.TempDir()
	c, err := load(t, dir, `staging: stage
clusters:
  - {name: a, rpc: a, attributes: &base {JDK.version: 1.10, x86_64}, resources: {libs: {path: libs.tgz}}}
  - {name: b, rpc: b, attributes: {<<: *base, spot: no}, scheduler: b, staging: "hdfs://nn/yarngate/"}`)
	if err != nil {
		t.Fatal(err)
	}
	a, b := c.Clusters[0], c.Clusters[1]
	got := strings.ReplaceAll(fmt.Sprintln(a.Staging, a.Resources, b.Staging, b.Attributes, b.Scheduler), dir, "/DIR")
	if got != "file:///DIR/stage map[libs:{file:///DIR/libs.tgz archive []}] "+
		"hdfs://nn/yarngate map[jdk.version:1.10 spot:no x86_64:] [b:8030]\n" {
		t.Errorf("got %s", got)
	}
	for text, want := range map[string]string{
		"routes:\n- to: a\n  constraint: !spot && ssd":         "put quotes round a value that starts with !",
		"routes: [{to: a, constraint: 'a & b'}]":               "routes[0].constraint: at position 3",
		"attribute_types: {disks: int}":                        "string, long, version",
		"attribute_types: {os: long}":                          `attributes.os: os is a long, and "linux"`,
		"attribute_types: {a: long, A: long}":                  "given twice",
		"staging: s3a://bucket/x":                              "is not on file://, hdfs://",
		"staging: file://shared/x":                             "not a full path",
		"large_variables: [{name: A}]":                         `cluster "a" has none`,
		"runtimes: [{name: docker, command: x}]":               "none of javasandbox, docker",
		"runtimes: [{name: box, command: bwrap --bind / /}]":   "as a list",
		"routes: [{to: a, env: {A B: c}}]":                     "not a variable's name",
		`routes: [{to: a, env: {A: 'say "b"'}}]`:               "between double quotes",
		"routes: [{to: a, resources: {../x: {path: /x}}}]":     "a resource's name",
		"routes: [{to: a, resources: {x: {type: directory}}}]": "give a path",
	} {
		_, err := load(t, dir, "clusters: [{name: a, rpc: a, attributes: {os: linux}}]\n"+text)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestSamplesInTheDocsLoadAndEveryKeyIsDescribed(t *testing.T) {
	pages, _ := filepath.Glob("../../../docs/*.md")
	samples := 0
	for _, page := range append(pages, "../../../README.md") {
		text, _ := os.ReadFile(page)
		for _, sample := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			samples++
			path := filepath.Join(t.TempDir(), "g.yaml")
			_ = os.WriteFile(path, []byte(sample[1]), 0o600)
			if _, err := Load(Flags{File: path, StateOnly: true}); err != nil { // which leaves keys unread
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if samples == 0 {
		t.Error("the docs have no samples")
	}
	reference, _ := os.ReadFile("../../../docs/configuration.md")
	var describe func(reflect.Type)
	describe = func(kind reflect.Type) {
		if kind.Kind() == reflect.Slice {
			describe(kind.Elem())
		} else if kind.Kind() == reflect.Struct {
			for field := range kind.Fields() {
				if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
					if !regexp.MustCompile("[`.]" + key + "[`.]").Match(reference) {
						t.Errorf("docs/configuration.md does not describe %s", key)
					}
					describe(field.Type)
				}
			}
		}
	}
	describe(reflect.TypeFor[Config]())
}

func FuzzDecode(f *testing.F) {
	f.Add(clean)
	f.Add("a: &x {b: *x}\nclusters:\n  - <<: [*x]\n    ? name\n    : !!str |\n      t\n")
	f.Fuzz(func(t *testing.T, text string) {
		found := newErrorList("g.yaml")
		decode(text, defaults(), found)
		if err := found.err(); err != nil && !strings.HasPrefix(err.Error(), "g.yaml:") {
			t.Errorf("no file and line in %v", err)
		}
	})
}

func TestAWeightMayBeAFraction(t *testing.T) {
	for text, want := range map[string]string{"1.5": "1.5", "2": "2", "1,5": "not a number", "nan": "not a number"} {
		path := filepath.Join(t.TempDir(), "yarngate.yaml")
		if err := os.WriteFile(path, []byte("clusters:\n- name: a\n  rpc: rm\n  weight: "+text), 0o600); err != nil {
			t.Fatal(err)
		}
		settings, err := Load(Flags{File: path})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(*settings.Clusters[0].Weight)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestTheDefaultStateOfAnImageYieldsToTheFile(t *testing.T) {
	t.Setenv(defaultStateVariable, "/volume")
	for key, want := range map[string]string{"": "/volume", "state: postgres://db/x\n": "postgres://db/x"} {
		c, err := load(t, t.TempDir(), key+"clusters: [{name: a, rpc: 'rm:8032'}]")
		if err != nil || c.State != want {
			t.Errorf("%q gives %+v and %v", key, c, err)
		}
	}
}
