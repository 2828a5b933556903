package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileBytes is room for thousands of clusters and routes.
	maxFileBytes = 1 << 20
	maxNesting   = 64

	tooDeep        = "nesting is over the limit of 64 levels"
	secondDocument = "a second YAML document; put all settings in one"
	tagHint        = "YAML takes %.50q for a tag; put quotes round a value that starts with !"

	// The library ends a value in brackets at a question mark, as YAML 1.1 does, and patterns such as [node-??] have
	// them. So it is given a character for private use in their place.
	questionMark = "\U0010003F"
)

// readText returns a file's text with "\n" between its lines.
func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s: the file is over the limit of %d bytes", path, maxFileBytes)
	}
	// A no-break space comes from text pasted out of a web page.
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(text)), nil
}

// parse returns the root of the text's one YAML document. It returns nil if there is none, or after an error.
func parse(text string, errs *errorList) *yaml.Node {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		// A comment may be in any encoding.
		content, _, _ := strings.Cut(line, "#")
		if !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
			errs.addAt(i+1, "", "the text is not UTF-8; save the file as UTF-8")
			return nil
		}
		if strings.TrimSpace(line) == "" { // the library would take a stray tab for indentation
			line = ""
		}
		lines[i] = strings.ReplaceAll(strings.ToValidUTF8(line, ""), "?", questionMark)
	}
	documents, err := parseLines(lines)
	switch {
	case err != nil:
		line := lineOfSyntaxError(lines)
		errs.addAt(line, "", "%s", explainSyntaxError(err, lines[line-1]))
		return nil
	case len(documents) == 0:
		return nil
	case len(documents) > 1:
		errs.addAt(documents[1].Line, "", secondDocument)
		return nil
	}
	source := make([][]rune, len(lines)) // a node's column counts characters
	for i, line := range lines {
		source[i] = []rune(line)
	}
	if !checkNode(documents[0], source, 0, errs) {
		return nil
	}
	return documents[0]
}

// parseLines returns the root of each document that is not empty.
func parseLines(lines []string) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(lines, "\n")))
	var roots []*yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) || root.Value != "" {
			roots = append(roots, root)
		}
	}
}

// leadingTag matches a tag of the user's own at the start of a node. YAML's own tags, such as !!str, are harmless.
var leadingTag = regexp.MustCompile(`^(?:&\S+\s+)?(!(?:[^!\s][^\s,]*)?)(?:[\s,]|$)`)

// checkNode reports the first thing in a tree that the parser lets pass, and the settings must not have.
// It also puts the question marks back. It does not follow aliases, so it meets each node once.
func checkNode(node *yaml.Node, source [][]rune, depth int, errs *errorList) bool {
	node.Value = strings.ReplaceAll(node.Value, questionMark, "?")
	if depth > maxNesting {
		errs.addAt(node.Line, "", tooDeep)
		return false
	}
	// The parser keeps no trace of a lone "!", so that `constraint: ! spot` would mean its own opposite.
	if tag := leadingTag.FindStringSubmatch(textAt(node, source)); tag != nil {
		errs.addAt(node.Line, "", tagHint, tag[1])
		return false
	}
	for _, child := range node.Content {
		if !checkNode(child, source, depth+1, errs) {
			return false
		}
	}
	if node.Kind != yaml.MappingNode {
		return true
	}
	firstLines := map[string]int{}
	for key, value := range entries(node) {
		// The parser takes the colon of {gpu:, ssd:} for a part of the key.
		if key.Style == 0 && isNull(value) {
			key.Value = strings.TrimSuffix(key.Value, ":")
		}
		if first, found := firstLines[key.Value]; found {
			errs.addAt(key.Line, "", "mapping key %q already defined at line %d", key.Value, first)
			return false
		}
		firstLines[key.Value] = key.Line
	}
	return true
}

// textAt returns the first characters of a node, as they were typed.
func textAt(node *yaml.Node, source [][]rune) string {
	if node.Line > len(source) {
		return ""
	}
	line := source[node.Line-1]
	start := min(node.Column-1, len(line))
	return string(line[start:min(start+100, len(line))])
}

// lineOfSyntaxError finds the fewest lines that fail as the whole text does. The library's error names no line, or
// the start of the enclosing block, which may be far above the mistake.
func lineOfSyntaxError(lines []string) int {
	// The library words an error differently if its block starts on the very first line.
	padded := append([]string{""}, lines...)
	_, whole := parseLines(padded)
	return 1 + sort.Search(len(lines)-1, func(last int) bool {
		_, err := parseLines(padded[:last+2])
		return fmt.Sprint(err) == fmt.Sprint(whole)
	})
}

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	tabIndent     = regexp.MustCompile(`^ *\t`)
	tagInLine     = regexp.MustCompile(`(?:[:-]\s|[\[{,])\s*(![^!\s,\]}]*)(?:[\s,\]}]|$)`)
	starInLine    = regexp.MustCompile(`(?:[:-]\s|[\[{,])\s*\*`)
)

// explainSyntaxError gives the library's message, or the cure if the line shows one of the usual mistakes.
func explainSyntaxError(err error, line string) string {
	cause := libraryPrefix.ReplaceAllString(err.Error(), "")
	opened := strings.Count(line, "[") + strings.Count(line, "{") - strings.Count(line, "]") - strings.Count(line, "}")
	tag := tagInLine.FindStringSubmatch(line)
	switch {
	case opened > maxNesting:
		return tooDeep
	case tabIndent.MatchString(line):
		return "a tab indents this line; use spaces"
	case tag != nil:
		return fmt.Sprintf(tagHint, tag[1])
	case starInLine.MatchString(line):
		return cause + "; put quotes round a pattern that starts with *"
	case strings.HasPrefix(line, "```"):
		return "this line is Markdown's mark for a block of code; remove it"
	}
	return cause + "; check the line's indentation and quotes, and that a space follows each key's colon"
}
