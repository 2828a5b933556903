// Package constraint reads expressions over typed node attributes, and finds the nodes that satisfy them.
//
//	or      = and { "||" and }
//	and     = not { "&&" not }
//	not     = "!" not | "(" or ")" | name [ compare value | [ "not" ] "in" "(" value { "," value } ")" ]
//	compare = "==" | "=" | "!=" | "<" | "<=" | ">" | ">="
package constraint

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yarngate/yarngate/internal/spelling"
)

// The limits of an expression.
const (
	MaxBytes = 4096
	MaxDepth = 32
)

// An Expression is a parsed constraint whose values suit their attributes' types.
type Expression struct {
	text  string
	root  *term
	names []token // each use of an attribute
}

// A term is "||", "&&" or "!" of its operands, or else a test of one attribute: a comparison, "in", or "" for a bare name.
type term struct {
	operator string
	operands []*term
	name     string
	values   []value
}

func (e *Expression) String() string { return e.text }

// Parse returns nil for an empty text. An error gives the position of the fault, and a way to mend it.
func Parse(text string, types Types) (*Expression, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("the expression has %d bytes, over the limit of %d", len(text), MaxBytes)
	}
	p := &parser{Expression: &Expression{text: unquoted(text)}, types: types}
	if p.text == "" {
		return nil, nil
	}
	p.advance()
	if p.root = p.or(0); p.token.kind != end {
		p.expected("&& or ||")
	}
	if p.err != nil {
		return nil, p.err
	}
	return p.Expression, nil
}

// unquoted drops the quotes round a whole expression, which a properties file or a flag often leaves on.
func unquoted(text string) string {
	text = strings.TrimSpace(text)
	if last := len(text) - 1; last > 0 && (text[0] == '"' || text[0] == '\'') && strings.IndexByte(text[1:], text[0]) == last-1 {
		return strings.TrimSpace(text[1:last])
	}
	return text
}

// Names returns the attributes that it tests, in lower case.
func (e *Expression) Names() []string {
	var names []string
	for _, name := range e.names {
		names = append(names, strings.ToLower(name.text))
	}
	return names
}

// CheckNames reports the first attribute that is not among known, whose names are in lower case.
func (e *Expression) CheckNames(known []string) error {
	for _, name := range e.names {
		if lower := strings.ToLower(name.text); !slices.Contains(known, lower) {
			advice := "no attributes are configured or reported"
			if len(known) > 0 {
				advice = fmt.Sprintf("the nearest is %q", spelling.Nearest(lower, known))
			}
			return e.fault(name, "no cluster has the attribute %.100q; %s", name.text, advice)
		}
	}
	return nil
}

func (e *Expression) fault(at token, format string, args ...any) error {
	return fmt.Errorf("at position %d of %.200q: %s", utf8.RuneCountInString(e.text[:at.offset])+1, e.text, fmt.Sprintf(format, args...))
}

type kind uint8

const (
	end kind = iota
	symbol
	word
	quoted
)

type token struct {
	kind   kind
	text   string
	offset int
}

// A parser keeps its first error, and sees only the end from then on.
type parser struct {
	*Expression
	types Types
	token token
	next  int // the offset after token
	err   error
}

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		p.err = p.fault(at, format, args...)
	}
	p.token, p.next = token{offset: len(p.text)}, len(p.text)
}

// meant has what people write in place of an operator.
var meant = map[string]string{
	"&": "&&", "and": "&&", "|": "||", "or": "||", "not": "!", "=>": ">=", "=<": "<=", "<>": "!=", "≥": ">=", "≤": "<=", "≠": "!=",
	"[": "(", "]": ")", ",": "&&", "“": `"`, "”": `"`, "‘": "'", "’": "'",
}

func (p *parser) expected(what string) {
	switch instead := meant[strings.ToLower(p.token.text)]; {
	case p.token.kind == end:
		p.fail(p.token, "expected %s, but the expression ends", what)
	case instead != "":
		p.fail(p.token, "expected %s, not %q; did you mean %s?", what, p.token.text, instead)
	default:
		p.fail(p.token, "expected %s, not %.50q", what, p.token.text)
	}
}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-+/:~@", r)
}

func (p *parser) advance() {
	rest := strings.TrimLeftFunc(p.text[p.next:], unicode.IsSpace)
	p.token = token{kind: symbol, offset: len(p.text) - len(rest)}
	first, size := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		p.token.kind = end
	case first == '"' || first == '\'':
		text, _, closed := strings.Cut(rest[1:], rest[:1])
		if !closed {
			p.fail(p.token, "this quote is never closed; end the value with %c", first)
			return
		}
		p.token.kind, p.token.text, p.next = quoted, text, p.token.offset+len(text)+2
		return
	case inWord(first):
		p.token.kind, size = word, len(rest)-len(strings.TrimLeftFunc(rest, inWord))
	case len(rest) > 1 && slices.Contains([]string{"&&", "||", "==", "!=", "<=", ">=", "=>", "=<", "<>"}, rest[:2]):
		size = 2
	}
	p.token.text, p.next = rest[:size], p.token.offset+size
}

func (p *parser) take(text string) bool {
	found := (p.token.kind == symbol || p.token.kind == word) && strings.EqualFold(p.token.text, text)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) or(depth int) *term  { return p.chain("||", depth, p.and) }
func (p *parser) and(depth int) *term { return p.chain("&&", depth, p.not) }

func (p *parser) chain(operator string, depth int, operand func(int) *term) *term {
	operands := []*term{operand(depth)}
	for p.take(operator) {
		operands = append(operands, operand(depth))
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return &term{operator: operator, operands: operands}
}

func negated(t *term) *term { return &term{operator: "!", operands: []*term{t}} }

func (p *parser) not(depth int) *term {
	switch {
	case depth > MaxDepth:
		p.fail(p.token, "nesting is over the limit of %d levels", MaxDepth)
	case p.take("!"):
		return negated(p.not(depth + 1))
	case p.take("("):
		inner := p.or(depth + 1)
		if !p.take(")") {
			p.expected("&&, || or )")
		}
		return inner
	case p.token.kind == word && meant[strings.ToLower(p.token.text)] == "":
		return p.test()
	default:
		p.expected("an attribute's name")
	}
	return nil
}

func (p *parser) test() *term {
	p.names = append(p.names, p.token)
	t := &term{name: strings.ToLower(p.token.text)}
	p.advance()
	switch at := p.token; {
	case p.take("in"):
		return p.list(t)
	case p.take("not"):
		if !p.take("in") {
			p.expected("in")
		}
		return negated(p.list(t))
	case p.take("==") || p.take("="):
		t.operator, t.values = "in", []value{p.value(t.name)}
	case p.take("!="):
		t.operator, t.values = "in", []value{p.value(t.name)}
		return negated(t)
	case p.take("<") || p.take("<=") || p.take(">") || p.take(">="):
		if p.types.of(t.name) == String {
			p.unordered(at, t.name)
		}
		t.operator, t.values = at.text, []value{p.value(t.name)}
	}
	return t
}

func (p *parser) unordered(at token, name string) {
	advice := "use ==, != or in, or have its type declared in attribute_types"
	var ordered []string
	for other, declared := range p.types {
		if declared != String {
			ordered = append(ordered, other)
		}
	}
	if slices.Sort(ordered); len(ordered) > 0 {
		advice += fmt.Sprintf("; the nearest attribute with an order is %q", spelling.Nearest(name, ordered))
	}
	p.fail(at, "%s needs a long or a version, and %.100q is unknown or a string; %s", at.text, name, advice)
}

func (p *parser) list(t *term) *term {
	if t.operator = "in"; !p.take("(") {
		p.expected("a list such as (a, b)")
	}
	for more := true; more; more = p.take(",") {
		t.values = append(t.values, p.value(t.name))
	}
	if !p.take(")") {
		p.expected("a comma or )")
	}
	return t
}

func (p *parser) value(name string) value {
	if p.token.kind != word && p.token.kind != quoted {
		p.expected("a value")
		return value{}
	}
	parsed, err := p.types.parse(name, p.token.text)
	if err != nil {
		p.fail(p.token, "%v", err)
	}
	p.advance()
	return parsed
}
