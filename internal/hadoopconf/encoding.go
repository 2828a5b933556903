package hadoopconf

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// wideEncodings are those that a document's first bytes show, by appendix F of the XML standard.
var wideEncodings = []struct {
	start    string
	encoding encoding.Encoding
}{
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.UseBOM)},
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)},
	{"\x00\x00\x00<", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"<\x00\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.UseBOM)},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)},
	{"\x00<", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	{"<\x00", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
}

// declaration captures the version and the encoding. That of an external entity may lack the version.
var declaration = regexp.MustCompile(`^<\?xml(?:\s+version\s*=\s*["']([^"']*)["'])?` +
	`(?:\s+encoding\s*=\s*["']([^"']*)["'])?(?:\s+standalone\s*=\s*["'](?:yes|no)["'])?\s*\?>`)

var (
	lineEnds10 = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	lineEnds11 = strings.NewReplacer("\r\n", "\n", "\r\u0085", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n")
)

// A document is the text of a file in UTF-8, with plain line ends.
type document struct {
	body      string // what follows the XML declaration
	firstLine int    // the line on which body starts
	version   string // "1.0", "1.1", or "" if none is declared
}

// decode reads a file in the encoding that its first bytes or its XML declaration give.
func decode(data []byte) (d document, err error) {
	isWide := false
	for _, wide := range wideEncodings {
		if isWide = bytes.HasPrefix(data, []byte(wide.start)); isWide {
			if data, err = wide.encoding.NewDecoder().Bytes(data); err != nil {
				return d, err
			}
			break
		}
	}
	d = document{body: strings.TrimPrefix(string(data), "\ufeff"), firstLine: 1}
	if declared := declaration.FindStringSubmatch(d.body); declared != nil {
		d.body = d.body[len(declared[0]):]
		d.firstLine += strings.Count(declared[0], "\n")
		d.version = declared[1]
		if label := declared[2]; label != "" && !isWide {
			if d.body, err = fromEncoding(label, d.body); err != nil {
				return d, err
			}
		}
	}
	switch d.version {
	case "", "1.0":
		d.body = lineEnds10.Replace(d.body)
	case "1.1":
		d.body = lineEnds11.Replace(d.body)
	default:
		return d, fmt.Errorf("the XML version is %.20q, and must be 1.0 or 1.1", d.version)
	}
	return d, nil
}

// fromEncoding is for a file whose declaration could be read as ASCII.
func fromEncoding(label, text string) (string, error) {
	// Java goes by IANA's names. The web's have more spellings, but take ISO-8859-1 for windows-1252.
	declared, _ := ianaindex.IANA.Encoding(label)
	if declared == nil {
		declared, _ = htmlindex.Get(label)
	}
	if declared == nil {
		return "", fmt.Errorf("the encoding %.40q is not known", label)
	}
	if declared == unicode.UTF8 { // the parser names the line of a bad byte, which a decoder would replace
		return text, nil
	}
	if opening, _ := declared.NewDecoder().String("<?"); opening != "<?" {
		return "", fmt.Errorf("the file declares the encoding %s, but is not saved in it", label)
	}
	return declared.NewDecoder().String(text)
}
