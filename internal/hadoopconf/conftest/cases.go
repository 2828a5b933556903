// Package conftest has forms of Hadoop's XML, with what is read from each. Package hadoopconf is tested on them, and
// package e2e checks them against Hadoop's own Configuration class.
package conftest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Hadoop has had two parsers, and these are a release with each.
const (
	Old = "2.7.7"
	New = "3.4.2"
)

// A Case is a yarn-site.xml. What either parser reads is read, and where they read different values, the new one's.
type Case struct {
	Name, Site string
	Want       string // the value of the key "a", trimmed; or "!" and a part of the error
	Not        string // the release that does otherwise, if one does
}

// Environment must be set for the cases.
var Environment = map[string]string{"CONF_SET": "set", "CONF_EMPTY": ""}

const xinclude = ` xmlns:xi="http://www.w3.org/2001/XInclude"`

func site(body string) string {
	return "<configuration" + xinclude + ">\n" + body + "</configuration>\n"
}

func set(key, value string) string {
	return "<property><name>" + key + "</name><value>" + value + "</value></property>\n"
}

// a is a file that sets only that key, on its second line.
func a(value string) string { return site(set("a", value)) }

func withFallback(href string) string {
	return site(`<xi:include href="` + href + `"><xi:fallback>` + set("a", "fallback") + "</xi:fallback></xi:include>")
}

func doctype(declarations string) string { return "<!DOCTYPE configuration [" + declarations + "]>" }

func declare(label string) string { return `<?xml version="1.0" encoding="` + label + `"?>` }

func encode(to encoding.Encoding, text string) string {
	encoded, err := to.NewEncoder().String(text)
	if err != nil {
		panic(err)
	}
	return encoded
}

// chain makes the key "a" need a number of substitutions.
func chain(length int) string {
	var body strings.Builder
	body.WriteString(set("a", "${k1}"))
	for i := 1; i < length; i++ {
		body.WriteString(set(fmt.Sprint("k", i), fmt.Sprintf("${k%d}", i+1)))
	}
	return site(body.String() + set(fmt.Sprint("k", length), "end"))
}

// beside has the files that every case's folder has.
var beside = map[string]string{
	"whole.xml":          a("whole"),
	"with space.xml":     a("spaced"),
	"one.xml":            set("a", "one"),
	"fragment.xml":       `<?xml encoding="ISO-8859-1"?>` + set("b", "\xe9") + set("a", "${b}"),
	"word.txt":           "word",
	"names.dtd":          `<!ENTITY % part "d"><!ENTITY e "%part;td">`,
	"broken.xml":         site("<property>"),
	"parts/sibling.xml":  site(`<xi:include href="inner.xml"/>`),
	"parts/from-top.xml": site(`<xi:include href="parts/inner.xml"/>`),
	"parts/inner.xml":    a("inner"),
}

// Write makes the case's conf folder. "@DIR@" in its file stands for that.
func (c Case) Write(dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, "parts"), 0o700); err != nil {
		return err
	}
	for name, text := range beside {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(strings.ReplaceAll(c.Site, "@DIR@", dir)), 0o600)
}

const (
	xml11 = `<?xml version="1.1"?>`
	final = "<property><name>a</name><value>first</value><final>%s</final></property>"
)

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// Cases names no host, since Hadoop would fetch from it.
var Cases = []Case{
	// Encodings.
	{"a byte order mark", "\ufeff" + declare("UTF-8") + a("é"), "é", ""},
	{"UTF-16", encode(utf16LE, declare("UTF-16")+a("é")), "é", ""},
	{"UTF-16 that is not declared", encode(utf16LE, a("é")), "é", ""},
	{"UTF-16 with no mark", encode(utf16BE, declare("UTF-16BE")+a("é")), "é", ""},
	{"UTF-32", encode(utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM), declare("UTF-32")+a("é")), "é", ""},
	{"Latin-1", declare("ISO-8859-1") + a("\xe9\x80"), "é\u0080", ""},
	{"Windows", declare("windows-1252") + a(encode(charmap.Windows1252, "é€")), "é€", ""},
	{"Java's name for it", declare("Cp1252") + a("\x80"), "€", ""},
	{"GBK", declare("GBK") + a(encode(simplifiedchinese.GBK, "队列")), "队列", ""},
	{"utf8", declare("utf8") + a("é"), "é", ""},
	{"bad bytes", a("r\xf6m"), "!:2: invalid UTF-8", ""},
	{"an unknown encoding", declare("none") + a("x"), `!:1: the encoding "none"`, ""},
	{"UTF-16 in name only", declare("UTF-16") + a("x"), "!:1: the file declares the encoding UTF-16", ""},
	{"line ends", a("x\r\ny\rz"), "x\ny\nz", ""},

	// Versions.
	{"XML 1.1", xml11 + a("x"), "x", ""},
	{"its line ends", xml11 + a("x\u0085y\u2028z"), "x\ny\nz", ""},
	{"its control characters", xml11 + a("x&#1;y&#x1F;z"), "x\x01y\x1fz", ""},
	{"those in XML 1.0", a("x&#1;y"), "!:2: illegal character code", ""},
	{"XML 2.0", `<?xml version="2.0"?>` + a("x"), "!:1: the XML version", ""},
	{"a long declaration", "<?xml version = '1.0'\n encoding='utf-8' standalone='no' ?>" + a("x"), "x", ""},
	{"a late declaration", "\n" + xml11 + a("x"), "!:2: the XML declaration", ""},

	// Entities.
	{"built-in entities", a("&lt;&amp;&quot;&#x72;&#109;"), `<&"rm`, ""},
	{"an entity", doctype(`<!ENTITY e "x">`) + a("&e;:&e;"), "x:x", ""},
	{"one in another", doctype(`<!ENTITY e '&f;"&#38;#60;'><!ENTITY f "]>&amp;">`) + a("&e;"), `]>&"<`, ""},
	{"one with markup", doctype(`<!ENTITY e "`+set("a", "x")+`">`) + site("&e;"), "x", ""},
	{"one declared twice", doctype(`<!ENTITY e "1"><!ENTITY e "2">`) + a("&e;"), "1", ""},
	{"one in an attribute", doctype(`<!ENTITY e 'x"y'>`) + site(`<property name="a" value="&e;"/>`), `x"y`, Old},
	{"one in CDATA", doctype(`<!ENTITY e "x">`) + a("<![CDATA[&e;<b>]]>"), "&e;<b>", ""},
	{"one in a comment", site("<!-- &none; & -->" + set("a", "x")), "x", ""},
	{"an external one", doctype(`<!ENTITY e SYSTEM "fragment.xml">`) + site("&e;"), "é", ""},
	{"a public one", doctype(`<!ENTITY e PUBLIC "-//x" "file://@DIR@/word.txt">`) + a("&e;"), "word", ""},
	{"a missing one", doctype(`<!ENTITY e SYSTEM "gone.xml">`) + a("&e;"), "!gone.xml does not exist", ""},
	{"a missing one that is unused", doctype(`<!ENTITY e SYSTEM "gone.xml">`) + a("x"), "x", ""},
	{"a parameter entity", doctype(`<!ENTITY % p SYSTEM "names.dtd"> %p;`) + a("&e;"), "dtd", ""},
	{"a DTD", `<!DOCTYPE configuration SYSTEM "names.dtd">` + a("&e;"), "dtd", ""},
	{"a DTD that is overridden", `<!DOCTYPE c SYSTEM "names.dtd" [<!ENTITY e "own">]>` + a("&e;"), "own", ""},
	{"a missing DTD", `<!DOCTYPE configuration SYSTEM "gone.dtd">` + a("x"), "!:1: the DTD: ", ""},
	{"a bare DOCTYPE", "<!DOCTYPE configuration>" + a("x"), "x", ""},
	{"other declarations", doctype(`<!-- it's ] --><!ELEMENT b ANY><!ATTLIST b c CDATA ">">`) + a("x"), "x", ""},
	{"an undeclared entity", a("&nbsp;"), "!:2: the entity &nbsp; is not declared", ""},
	{"a bare ampersand", a("x & y"), "!:2: there is a bare &", ""},
	{"a bare percent sign", doctype(`<!ENTITY e "50%">`) + a("x"), "!:1: an entity has a bare %", ""},
	{"an entity in itself", doctype(`<!ENTITY e "&e;">`) + a("&e;"), "!:2: entities are nested", ""},
	{"the line after entities", doctype("\n<!ENTITY e '\n\n'>\n") + site("&e;&e;\n</b>"), "!:7: element", ""},

	// Properties.
	{"attributes", site("<property name='a' value='x\n\ty&#10;z'/>"), "x  y\nz", Old},
	{"an empty attribute", site(set("a", "x") + `<property name="a" value=""/>`), "", Old},
	{"an empty value", site(set("a", "x") + set("a", "")), "x", ""},
	{"a blank value", site(set("a", "x") + set("a", " ")), "", ""},
	{"two values", site("<property><name>a</name><value>x</value><value>y</value><value/></property>"), "y", ""},
	{"a padded name", site(set("\n a\t", "x")), "x", ""},
	{"a no-break space", site(set("a\u00a0", "x") + set("a", "y\u00a0")), "y\u00a0", ""},
	{"final", site(fmt.Sprintf(final, "true") + set("a", "later")), "first", ""},
	{"final with spaces", site(fmt.Sprintf(final, " true ") + set("a", "later")), "later", ""},
	{"final with no value", site("<property><name>a</name><final>true</final></property>" + set("a", "x")), "", ""},
	{"text around CDATA", a("x<![CDATA[<]]>y"), "x<y", Old},
	{"text around a comment", a("x<!-- c -->y"), "xy", ""},
	{"text around an element", a("x<b>y</b>z"), "xyz", Old},
	{"nested configurations", site(site(a("x"))), "x", ""},
	{"another root", "<settings>" + set("a", "x") + "</settings>", "x", ""},
	{"a group", site("<group>" + set("a", "x") + "</group>"), "x", Old},
	{"a misspelt property", site("<propery><name>a</name><value>x</value></propery>"), "", Old},
	{"a namespace", `<configuration xmlns="urn:x" xml:lang="en">` + set("a", "x") + "</configuration>", "x", ""},

	// What is not well formed.
	{"an empty file", "", "!:1: there is no root element", ""},
	{"two roots", a("x") + a("y"), "!:4: <configuration> is after the end", ""},
	{"text after the root", a("x") + "EOF", `!:4: the text "EOF" is outside`, ""},
	{"an attribute twice", site(`<property name="a" name="b"/>`), "!:2: <property> has the attribute name twice", ""},
	{"an open quote", site(`<property name="a/>`), "!:2: unescaped <", ""},
	{"an undeclared prefix", `<configuration><xi:include href="whole.xml"/></configuration>`, "!:1: the prefix", ""},
	{"dashes in a comment", site("<!-- -- -->"), `!:2: invalid sequence "--"`, ""},
	{"a comment with no dashes", site("<! note >"), "!:2: <! note > is out of place", ""},

	// XIncludes.
	{"an include", site(set("a", "x") + `<xi:include href="whole.xml"/>`), "whole", ""},
	{"one of a property", site(`<xi:include href="one.xml"/>`), "one", ""},
	{"one by its path", site(`<xi:include href="@DIR@/whole.xml"/>`), "whole", ""},
	{"one by its URL", site(`<xi:include href="file://@DIR@/with%20space.xml"/>`), "spaced", ""},
	{"one with an escape", site(`<xi:include href="with%20space.xml"/>`), "spaced", New},
	{"one beside its includer", site(`<xi:include href="parts/sibling.xml"/>`), "inner", New},
	{"one in the conf folder", site(`<xi:include href="parts/from-top.xml"/>`), "inner", Old},
	{"one of text", a(`x<xi:include href="word.txt" parse="text"/>y`), "xwordy", New},
	{"one with a pointer", site(`<xi:include href="whole.xml" xpointer="xpointer(/configuration/*)"/>`), "whole", Old},
	{"one of nothing", site("<xi:include/>" + set("a", "x")), "x", Old},
	{"a fallback", withFallback("gone.xml"), "fallback", ""},
	{"an unused fallback", withFallback("whole.xml"), "whole", ""},
	{"no fallback", site(`<xi:include href="gone.xml"/>`), "!:2: the include has no fallback", ""},
	{"a broken include", withFallback("broken.xml"), "!broken.xml:2: ", ""},

	// Variables.
	{"a key of yarn-default.xml", a("${yarn.resourcemanager.scheduler.address}"), "0.0.0.0:8030", ""},
	{"a key of core-default.xml", a("${io.file.buffer.size}"), "4096", ""},
	{"a default that is set", site(set("a", "${io.file.buffer.size}") + set("io.file.buffer.size", "1")), "1", ""},
	{"a default that changed", a("${yarn.scheduler.maximum-allocation-vcores}"), "4", Old},
	{"a deprecated key", a("${fs.default.name}"), "file:///", ""},
	{"a key in a key", site(set("a", "${k${n}}") + set("n", "1") + set("k1", "x")), "x", ""},
	{"an unset key", site(set("a", "${b}${none}${b}") + set("b", "x")), "x${none}${b}", ""},
	{"no variables", a("$b ${} ${b c}"), "$b ${} ${b c}", ""},
	{"a key in itself", site(set("a", "x${b}") + set("b", "y${b}")), "x${b}", Old},
	{"nineteen substitutions", chain(19), "end", ""},
	{"the environment", a("${env.CONF_SET}"), "set", Old},
	{"an unset variable", a("${env.CONF_UNSET}"), "${env.CONF_UNSET}", ""},
	{"fallbacks", a("${env.CONF_EMPTY:-x}/${env.CONF_EMPTY-y}/${env.CONF_UNSET-z:-z}"), "x//z:-z", Old},
	{"a key as the fallback", site(set("a", "${env.CONF_UNSET:-${b}}") + set("b", "x")), "x", Old},
}
