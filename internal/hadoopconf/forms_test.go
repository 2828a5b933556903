package hadoopconf

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/hadoopconf/conftest"
	"github.com/yarngate/yarngate/schemas"
)

func TestXMLIsReadAsByHadoop(t *testing.T) {
	for name, value := range conftest.Environment {
		t.Setenv(name, value)
	}
	for _, c := range conftest.Cases {
		dir := t.TempDir()
		if err := c.Write(dir); err != nil {
			t.Fatal(err)
		}
		conf, err := Load(dir)
		part, fails := strings.CutPrefix(c.Want, "!")
		switch {
		case fails && (err == nil || !strings.HasPrefix(err.Error(), dir) || !strings.Contains(err.Error(), part)):
			t.Errorf("%s: got %v, want %q", c.Name, err, part)
		case !fails && err != nil:
			t.Errorf("%s: %v", c.Name, err)
		case !fails && conf.Get("a") != c.Want:
			t.Errorf("%s: got %q, want %q", c.Name, conf.Get("a"), c.Want)
		}
	}
}

func TestEntitiesExpandOnlySoFar(t *testing.T) {
	// Each entity is ten of the one before.
	tower := func(base string, levels int) string {
		declarations := []string{fmt.Sprintf("<!ENTITY e0 %q>", base)}
		for i := range levels {
			declarations = append(declarations,
				fmt.Sprintf("<!ENTITY e%d %q>", i+1, strings.Repeat(fmt.Sprintf("&e%d;", i), 10)))
		}
		return "<!DOCTYPE configuration [" + strings.Join(declarations, "") + "]>" +
			site(p(fmt.Sprintf("a=&e%d;", levels)))
	}
	if conf, err := Parse("page", []byte(tower("x", 4))); err != nil || len(conf.Get("a")) != 10_000 {
		t.Errorf("within the limits: %v", err)
	}
	ofParameters := strings.NewReplacer("&", "%", "ENTITY", "ENTITY %").Replace(tower("x", 30))
	for _, text := range []string{tower("", 30), tower(strings.Repeat("x", 1<<20), 2), ofParameters} {
		if _, err := Parse("page", []byte(text)); err == nil || !strings.Contains(err.Error(), "beyond the limit") {
			t.Errorf("got %v", err)
		}
	}
}

func TestNothingIsFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was fetched", r.URL)
		_, _ = io.WriteString(w, site(""))
	}))
	defer server.Close()
	host := p("@hostname=rm")
	for text, want := range map[string]string{
		`<!DOCTYPE c [<!ENTITY e SYSTEM "URL">]>` + site("&e;"):           `the entity &e;: "URL" is remote`,
		`<!DOCTYPE c [<!ENTITY % e SYSTEM "URL">%e;]>` + site(host):       `the entity %e;: "URL" is remote`,
		`<!DOCTYPE c SYSTEM "URL">` + site(host):                          `"URL" is remote, and is not read] <nil>`,
		site(`<xi:include href="URL"/>`):                                  `"URL" is remote, and is never fetched`,
		site(host + `<xi:include href="URL"><xi:fallback/></xi:include>`): `so its fallback is used] <nil>`,
	} {
		dir := folder(t, map[string]string{"yarn-site.xml": strings.ReplaceAll(text, "URL", server.URL)})
		if got := strings.ReplaceAll(describeFolder(dir), server.URL, "URL"); !strings.Contains(got, want) {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestAPageReadsNoFileAndNoVariableOfOurs(t *testing.T) {
	t.Setenv("OURS", "ours")
	path := filepath.Join(folder(t, map[string]string{"ours.xml": p("a=ours")}), "ours.xml")
	_, err := Parse("page", []byte(`<!DOCTYPE c [<!ENTITY e SYSTEM "`+path+`">]>`+site("&e;")))
	if err == nil || !strings.Contains(err.Error(), "it is external") {
		t.Errorf("an external entity: %v", err)
	}
	conf, err := Parse("page", []byte(site(`<xi:include href="`+path+`"/>`+p("b=${env.OURS}"))))
	if err != nil || fmt.Sprint(conf.Values()) != "map[b:${env.OURS}]" {
		t.Errorf("got %v, %v", conf, err)
	}
	if _, err := Parse("page", []byte("<html/>")); err == nil || !strings.Contains(err.Error(), "the root is <html>") {
		t.Errorf("a web page: %v", err)
	}
}

func TestAVariableGetsTheDefaultOfTheClustersRelease(t *testing.T) {
	conf, err := Parse("page", []byte(site(p(
		"a=${yarn.scheduler.maximum-allocation-vcores}", "b=${@max-completed-applications}", "c=${@am.max-retries}"))))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"2.0.5-alpha": "32 10000 1",
		"2.7.7":       "32 10000 ${" + rm + "am.max-retries}",
		"2.10.2":      "4 10000 ${" + rm + "am.max-retries}",
		"3.0.3":       "4 1000 ${" + rm + "am.max-retries}",
	} {
		release, _ := schemas.Embedded().Find(name)
		known := conf.For(release)
		if got := known.Get("a") + " " + known.Get("b") + " " + known.Get("c"); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	if got := fmt.Sprint(conf.Values()); got != "map[a:4 b:1000 c:1]" {
		t.Errorf("with no release: %s", got)
	}
}

func TestAFileIsTakenInPlaceOfAFolder(t *testing.T) {
	dir := folder(t, map[string]string{
		"core-site.xml":   site(p("a=core")),
		"yarn-site.xml":   site(p("b=yarn")),
		"mapred-site.xml": site(p("c=mapred")),
		"saved.xml":       site(p("b=saved")),
	})
	want := func(name, values string) {
		t.Helper()
		conf, err := Load(filepath.Join(dir, name))
		if err != nil || fmt.Sprint(conf.Values()) != values {
			t.Errorf("%s: got %v and %v, want %s", name, conf, err, values)
		}
	}
	for _, name := range []string{"", "yarn-site.xml", "core-site.xml", "mapred-site.xml"} {
		want(name, "map[a:core b:yarn]")
	}
	want("saved.xml", "map[b:saved]")
	if got := describeFolder(filepath.Join(dir, "saved.xml")); !strings.Contains(got, "saved.xml names no Resource") {
		t.Errorf("got %s", got)
	}
	if err := os.Remove(filepath.Join(dir, "yarn-site.xml")); err != nil {
		t.Fatal(err)
	}
	want("core-site.xml", "map[a:core]")
}
