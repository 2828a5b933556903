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

// A term either combines its operands with "||", "&&" or "!", or tests one attribute.
// The operator of a test is "<", "<=", ">", ">=", "in" (which also stands for "=="), or "" for a bare name.
type term struct {
	operator string
	operands []*term
	name     string
	values   []value
}

func (e *Expression) String() string { return e.text }

// Parse returns nil for an empty text. An error gives the position of the mistake, and a way to mend it.
func Parse(text string, types Types) (*Expression, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("the expression has %d bytes, over the limit of %d", len(text), MaxBytes)
	}
	p := &parser{Expression: &Expression{text: unquoted(text)}, types: types}
	if p.text == "" {
		return nil, nil
	}
	p.advance()
	p.root = p.or(0)
	if p.token.kind != end {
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
	if text == "" || !isQuote(rune(text[0])) {
		return text
	}
	inner, after, closed := strings.Cut(text[1:], text[:1])
	if !closed || after != "" {
		return text
	}
	return strings.TrimSpace(inner)
}

func isQuote(r rune) bool { return r == '"' || r == '\'' }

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
			return e.errorAt(name, "no cluster has the attribute %.100q; %s", name.text, advice)
		}
	}
	return nil
}

func (e *Expression) errorAt(at token, format string, args ...any) error {
	position := utf8.RuneCountInString(e.text[:at.offset]) + 1
	return fmt.Errorf("at position %d of %.200q: %s", position, e.text, fmt.Sprintf(format, args...))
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

// A parser keeps its first error. From then on it sees only the end of the text, so every loop in it stops.
type parser struct {
	*Expression
	types Types
	token token
	next  int // the offset after token
	err   error
}

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		p.err = p.errorAt(at, format, args...)
	}
	p.token = token{kind: end, offset: len(p.text)}
	p.next = len(p.text)
}

// corrections maps what people write by mistake to what they most likely meant.
var corrections = map[string]string{
	"&": "&&", "and": "&&", ",": "&&",
	"|": "||", "or": "||",
	"not": "!", "<>": "!=", "≠": "!=",
	"=>": ">=", "≥": ">=",
	"=<": "<=", "≤": "<=",
	"[": "(", "]": ")",
	"“": `"`, "”": `"`, "‘": "'", "’": "'",
}

// longSymbols includes some mistakes, so that each is reported whole.
var longSymbols = []string{"&&", "||", "==", "!=", "<=", ">=", "=>", "=<", "<>"}

func (p *parser) expected(what string) {
	instead := corrections[strings.ToLower(p.token.text)]
	switch {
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

// advance reads the next token into p.token.
func (p *parser) advance() {
	rest := strings.TrimLeftFunc(p.text[p.next:], unicode.IsSpace)
	p.token = token{kind: symbol, offset: len(p.text) - len(rest)}
	first, size := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		p.token.kind = end
	case isQuote(first):
		text, _, closed := strings.Cut(rest[1:], rest[:1])
		if !closed {
			p.fail(p.token, "this quote is never closed; end the value with %c", first)
			return
		}
		p.token.kind = quoted
		p.token.text = text
		p.next = p.token.offset + len(text) + len(`""`)
		return
	case inWord(first):
		p.token.kind = word
		size = len(rest) - len(strings.TrimLeftFunc(rest, inWord))
	case len(rest) > 1 && slices.Contains(longSymbols, rest[:2]):
		size = 2
	}
	p.token.text = rest[:size]
	p.next = p.token.offset + size
}

// take moves past the current token if it is the given symbol or keyword, and tells whether it was.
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
	case p.token.kind == word && corrections[strings.ToLower(p.token.text)] == "":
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
	operator := p.token
	switch {
	case p.take("in"):
		return p.list(t)
	case p.take("not"):
		if !p.take("in") {
			p.expected("in")
		}
		return negated(p.list(t))
	case p.takeAny("==", "="):
		return p.comparison(t, "in")
	case p.take("!="):
		return negated(p.comparison(t, "in"))
	case p.takeAny("<", "<=", ">", ">="):
		if p.types.of(t.name) == String {
			p.failUnordered(operator, t.name)
		}
		return p.comparison(t, operator.text)
	}
	return t
}

func (p *parser) takeAny(texts ...string) bool { return slices.ContainsFunc(texts, p.take) }

// comparison completes a test with the one value that follows its operator.
func (p *parser) comparison(t *term, operator string) *term {
	t.operator = operator
	t.values = []value{p.value(t.name)}
	return t
}

// failUnordered reports an operator such as < on an attribute whose values have no order.
func (p *parser) failUnordered(at token, name string) {
	advice := "use ==, != or in, or have its type declared in attribute_types"
	var ordered []string
	for other, declared := range p.types {
		if declared != String {
			ordered = append(ordered, other)
		}
	}
	if len(ordered) > 0 {
		slices.Sort(ordered)
		advice += fmt.Sprintf("; the nearest attribute with an order is %q", spelling.Nearest(name, ordered))
	}
	p.fail(at, "%s needs a long or a version, and %.100q is unknown or a string; %s", at.text, name, advice)
}

// list completes a test with the values that follow "in".
func (p *parser) list(t *term) *term {
	t.operator = "in"
	if !p.take("(") {
		p.expected("a list such as (a, b)")
	}
	t.values = []value{p.value(t.name)}
	for p.take(",") {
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
