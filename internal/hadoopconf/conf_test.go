package hadoopconf

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/yarngate/yarngate/internal/hadoopconf/conftest"
)

// p writes properties from "key=value", where "@" stands for yarn.resourcemanager.
func p(pairs ...string) (text string) {
	var all strings.Builder
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		fmt.Fprintf(&all, "<property><name>%s</name><value>%s</value></property>\n", key, value)
	}
	return strings.ReplaceAll(all.String(), "@", rm)
}

func site(body string) string {
	return `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + "\n" + body + "</configuration>\n"
}

func folder(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700)
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFormsOfYarnSite(t *testing.T) {
	t.Setenv("RM_HOST", "rm")
	me, _ := user.Current()
	const (
		plain  = "[rm:8032] [http://rm:8088]"
		ha     = "@ha.enabled=true"
		remote = `<xi:include href="http://127.0.0.1:1/x.xml"`
		final  = "<property><final>true</final><value>rm</value><description>first</description>" +
			"<name> " + rm + "hostname </name></property>\n"
		prologue = "<?xml version=\"1.0\"?>\n<!-- Lizenz ü -->\n<?xml-stylesheet href=\"c.xsl\"?>\n"
	)
	host := p("@hostname=rm")
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, _ := encoder.String(`<?xml version="1.0" encoding="UTF-16"?>` + site(host))
	for name, c := range map[string]struct{ text, want string }{
		// Addresses and variables.
		"only a host name": {site(host), plain},
		"no port":          {site(p("@address=rm")), plain},
		"a reference":      {site(p("@address=${@hostname}:1") + host), "[rm:1] [http://rm:8088]"},
		"the environment":  {site(p("@hostname=${env.RM_HOST}", "@address=${env.UNSET_HERE:-rm}")), plain},
		"the user":         {site(p("@hostname=${user.name}")), "[" + me.Username + ":8032]"},
		"others' variables": {
			site(host + p("yarn.application.classpath=$HADOOP_CONF_DIR,/usr/hdp/${hdp.version}/*")),
			plain + " []",
		},
		"one that is needed": {
			site(p("@address=${hdp.host}:1")),
			`yarn-site.xml:2: ` + rm + `address is "${hdp.host}:1"`,
		},
		"behind a wildcard":    {site(p("@address=0.0.0.0:8032", "@hostname=${unset}")), "yarn-site.xml:3: "},
		"a deprecated name":    {site(p("fs.defaultFS=rm", "@hostname=${fs.default.name}")), plain},
		"a loop":               {site(p("@address=${a}", "a=${a}${a}")), "${a} refers to itself"},
		"a longer loop":        {site(p("@address=${a}", "a=${b}", "b=${a}")), "20 substitutions or more"},
		"listening everywhere": {site(host + p("@webapp.address=0.0.0.0:9")), "[http://rm:9]"},
		"a wrong key":          {site(p("yarn.resourcemanger.hostname=rm")), "names no ResourceManager"},

		// HA.
		"HA by host names": {
			site(p(ha, "@ha.rm-ids=\n  rm176 ,\n  rmMy1\n", "@hostname.rm176=a", "@hostname.rmMy1=b", "@ha.id=rmMy1")),
			"[a:8032 b:8032] [http://a:8088 http://b:8088] []",
		},
		"HA off":         {site(host + p("@ha.enabled=false", "@ha.rm-ids=x", "@hostname.x=a")), plain},
		"HA with no ids": {site(p(ha)), "ha.rm-ids is not set"},
		"HTTPS": {
			site(p(ha, "@ha.rm-ids=x,y", "@hostname.x=a", "@hostname.y=b",
				"@webapp.https.address.x=a:443", "yarn.http.policy=HTTPS_ONLY")),
			"[https://a:443 https://b:8090]",
		},

		// Includes.
		"only an include": {`<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="parts/rm.xml"/>`, plain},
		"a remote one":    {site(remote + "/>"), "yarn-site.xml:2: the include"},
		"with a fallback": {
			site(remote + `><xi:fallback><xi:include href="parts/rm.xml"/></xi:fallback></xi:include>`),
			plain,
		},
		"a missing one": {site(`<xi:include href="gone.xml"/>`), "gone.xml does not exist"},
		"of itself":     {site(`<xi:include href="yarn-site.xml"/>`), "include itself"},

		// Warnings.
		"a broken word": {site(host + p("yarn.application.classpath=/usr/li\n  b/*")), "line break inside it"},
		"final":         {site(final + p("@hostname=later")), plain + " ["},
		"twice":         {site(p("@hostname=old") + host), "the later value wins"},

		// Encodings.
		"Latin-1":           {`<?xml version="1.0" encoding="ISO-8859-1"?>` + site(p("@hostname=r\xf6")), "[rö:8032]"},
		"bad bytes":         {site(p("@hostname=r\xf6")), "yarn-site.xml:2: invalid UTF-8"},
		"entities":          {site(p("@hostname=&#114;m", "x=&lt;&amp;")), plain},
		"other entities":    {site(p("@hostname=rm&nbsp;")), "yarn-site.xml:2: the entity &nbsp; is not declared"},
		"a byte order mark": {"\ufeff<?xml version=\"1.0\"?>" + site(host), plain},
		"UTF-16":            {utf16, plain},

		// XML.
		"comments":               {prologue + site("<!--"+p("@address=old")+"-->"+host), plain},
		"a late declaration":     {"\n<?xml version=\"1.0\"?>" + site(host), "yarn-site.xml:2: the XML declaration"},
		"an unclosed element":    {site("<property>\n"), "yarn-site.xml:3: element <property> closed by"},
		"empty":                  {"", "no root element"},
		"a page":                 {"<html/>", "<html> is not a property"},
		"nesting without an end": {strings.Repeat("<configuration>", 10_000), "nesting is over the limit"},
	} {
		dir := folder(t, map[string]string{
			"yarn-site.xml":  c.text,
			"parts/rm.xml":   site(`<xi:include href="host.xml"/>`),
			"parts/host.xml": site(host),
		})
		if got := describeFolder(dir); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s\nwant %s", name, got, c.want)
		}
	}
}

// describeFolder returns the RMs' addresses, the warnings and any error.
func describeFolder(dir string) string {
	conf, err := Load(dir)
	if err != nil {
		return err.Error()
	}
	var rpc, web []string
	rms, err := conf.ResourceManagers("")
	for _, rm := range rms {
		rpc = append(rpc, rm.RPC)
		web = append(web, rm.Web)
	}
	return fmt.Sprint(rpc, web, conf.Warnings, err)
}

func TestOtherFiles(t *testing.T) {
	const final = `<property name="a" value="core" final="true"/>`
	const allocationFile = "yarn.scheduler.fair.allocation.file"
	conf, err := Load(folder(t, map[string]string{
		"core-site.xml":          site(final + p("b=core", "@zk-address=zk")),
		"yarn-site.xml":          site(p("a=yarn", "b=yarn", allocationFile+"=/etc/hadoop/pools.xml")),
		"capacity-scheduler.xml": site(p("c=capacity")),
		"pools.xml": `<allocations><queue name="root"><queue name="a">` +
			`<pool name="b"><maxContainerAllocation>1 mb</maxContainerAllocation></pool>` +
			`</queue></queue></allocations>`,
	}))
	if err != nil {
		t.Fatal(err)
	}
	file, err := conf.Allocations()
	got := fmt.Sprint([]any{
		conf.Get("a"), conf.Get("b"), conf.Get("c"),
		conf.Get("hadoop.zk.address"), conf.Get(rm + "zk-address"),
		conf.HasCapacity, file.Queues, err,
	})
	if got != "[core yarn capacity zk zk true [{root true } {root.a true } {root.a.b false 1 mb}] <nil>]" {
		t.Errorf("got %s", got)
	}
	if _, err := Load(t.TempDir()); err == nil || !strings.Contains(err.Error(), "yarn-site.xml") {
		t.Errorf("an empty folder: %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(site(p("a=${b}${b}", "b=${a}"))))
	for _, c := range conftest.Cases {
		f.Add([]byte(c.Site))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		conf, err := Parse("page", data)
		if err != nil && !strings.HasPrefix(err.Error(), "page:") {
			t.Fatalf("no line in %v", err)
		} else if err == nil {
			conf.Values()
		}
	})
}

func TestSchedulersAndNameNodes(t *testing.T) {
	parse := func(pairs ...string) *Conf {
		conf, err := Parse("page", []byte(site(p(pairs...))))
		if err != nil {
			t.Fatal(err)
		}
		return conf
	}
	lone := parse("@scheduler.address=${@hostname}:9030")
	pair := parse("@ha.enabled=true", "@ha.rm-ids=x,y", "@hostname.x=a", "@hostname.y=b", "@scheduler.address.y=c:1")
	for want, conf := range map[string]*Conf{
		"[{known:8032 http://known:8088 known:9030 known:8033}] <nil>":                   lone,
		"[{a:8032 http://a:8088 a:8030 a:8033} {b:8032 http://b:8088 c:1 b:8033}] <nil>": pair,
	} {
		if got := fmt.Sprint(conf.ResourceManagers("known")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	conf := parse(
		"dfs.ha.namenodes.ns=a, b",
		"dfs.namenode.rpc-address.ns.a=a:1",
		"dfs.namenode.rpc-address.ns.b=b:1",
		"dfs.namenode.http-address.ns.b=b:2",
	)
	got := fmt.Sprint(conf.NameNodes("ns", false), conf.NameNodes("ns", true), conf.NameNodes("host", false))
	if got != "[a:1 b:1] [b:2] []" {
		t.Errorf("got %s", got)
	}
}

func TestANamedFileIsReadUpToTheLimit(t *testing.T) {
	dir := folder(t, map[string]string{
		"yarn-site.xml": site(p("full=/etc/hadoop/full.json", "over=over.json", "absent=absent.json")),
		"full.json":     strings.Repeat(" ", maxFileBytes),
		"over.json":     strings.Repeat(" ", maxFileBytes+1),
	})
	conf, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	for key, size := range map[string]int{"full": maxFileBytes, "absent": 0, "unset": 0} {
		if data, err := conf.ReadNamed(key); len(data) != size || err != nil {
			t.Errorf("%s: got %d bytes, %v; want %d", key, len(data), err, size)
		}
	}
	data, err := conf.ReadNamed("over")
	if data != nil || err == nil || !strings.Contains(err.Error(), "over.json is over the limit") {
		t.Errorf("a file over the limit gives %d bytes, %v", len(data), err)
	}
}
