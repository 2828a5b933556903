package webdoc

import (
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestJSONPassesThroughAsItWas(t *testing.T) {
	const text = `{"a":{"entry":{"k":1},"entry":{"k":2},"big":9223372036854775807,"f":0.0,"none":null,"empty":{},` +
		`"list":[],"one":["x"],"deep":[[1,2],[3]],"text":"<é\"\n","yes":true}}`
	form := Form{Root: "a"}
	document, err := form.Read(JSON, []byte(byteOrderMark+text+"\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if got := string(form.Write(JSON, document)); got != text {
		t.Errorf("it became %s", got)
	}
	const want = `<text>&lt;é&#34;&#xA;</text>`
	if got := string(form.Write(XML, document)); !strings.Contains(got, want) || strings.Contains(got, "<list") {
		t.Errorf("as XML it is %s", got)
	}
}

func TestAddingMakesAList(t *testing.T) {
	form := Form{Root: "a", Bare: true}
	for before, want := range map[string]string{
		`null`:               `{"x":{}}`,
		`{"x":[]}`:           `{"x":[{}]}`,
		`{"x":1,"y":2}`:      `{"x":[1,{}],"y":2}`,
		`{"x":[1,2],"y":[]}`: `{"x":[1,2,{}],"y":[]}`,
	} {
		document, _ := form.Read(JSON, []byte(before))
		document.Add(&Node{Name: "x"})
		if got := string(form.Write(JSON, document)); got != want {
			t.Errorf("%s became %s, want %s", before, got, want)
		}
	}
}

func TestXMLIsReadInItsEncoding(t *testing.T) {
	document, err := Form{Root: "a"}.Read(XML, []byte("<?xml version='1.0' encoding='ISO-8859-1'?>\n"+
		"<a>\n <b>\xe9 <![CDATA[<c>]]></b>\n</a>"))
	if err != nil || document.Get("b") != "é <c>" || document.Text != "" {
		t.Errorf("it is %+v, %v", document.Child("b"), err)
	}
}

func TestWhatIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		``:                                      "empty",
		`{"a": {}} x`:                           "follows",
		`{"b": {}}`:                             `kind "a"`,
		`{"a": 3}`:                              `kind "a"`,
		strings.Repeat(`{"a":`, 300):            "nested",
		strings.Repeat(`<a>`, 300):              "nested",
		`<a/><a/>`:                              "one root",
		`<a>&x;</a>`:                            "entity",
		`<!DOCTYPE a [<!ENTITY x "y">]><a></a>`: "DOCTYPE",
	} {
		format := JSON
		if strings.HasPrefix(text, "<") {
			format = XML
		}
		if _, err := (Form{Root: "a"}).Read(format, []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gives %v, want %s", text, err, want)
		}
	}
}

func TestAccepted(t *testing.T) {
	for header, want := range map[string]Format{
		"":                                  JSON,
		"*/*":                               JSON,
		"application/xml;q=0":               JSON,
		"Application/XML":                   XML,
		"*/*, application/xml":              XML,
		"application/xml, application/json": XML,
		"application/xml;q=0.5, application/json":              JSON,
		"text/html,application/xml;q=0.9,*/*;q=0.8":            XML,
		"text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2": JSON,
	} {
		if got := Accepted(header); got != want {
			t.Errorf("%q gives %s", header, got)
		}
	}
}

func TestAListIsScannedWholeOrFails(t *testing.T) {
	for text, want := range map[string][]string{
		`{"apps":null}`: nil,
		`{"apps":{}}`:   nil,
		`{"apps":{"app":[{"id":"1","name":"\"id\":\"9"},{ "id" : "2" }]}}`: {"1", "2"},
		xmlHeader + `<apps/>`: nil,
		xmlHeader + `<apps><app><id>1</id><name>&lt;/app></name></app><app><id>2</id></app></apps>`: {"1", "2"},
	} {
		list := List{Format: JSON, Root: "apps", Item: "app"}
		if strings.HasPrefix(text, "<") {
			list.Format = XML
		}
		var ids []string
		err := list.Scan(iotest.OneByteReader(strings.NewReader(text)), func(item []byte) bool {
			ids = append(ids, list.Word(item, "id"))
			return true
		})
		if err != nil || !slices.Equal(ids, want) {
			t.Errorf("%s has %q, %v", text, ids, err)
		}
		for size := range len(text) {
			if list.Scan(strings.NewReader(text[:size]), func([]byte) bool { return true }) == nil {
				t.Errorf("%q passes for a whole list", text[:size])
			}
		}
	}
}
