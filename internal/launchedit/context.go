// Package launchedit checks a container's launch context against a cluster, and edits it to run there. It does no I/O.
//
// A NodeManager turns a launch context into a bash script, in which it quotes nothing:
//
//	export NAME="value"            for each variable, in no reliable order
//	exec /bin/bash -c "commands"   joined by spaces
//
// So values and commands are shell source, as written between double quotes.
package launchedit

import (
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Environment returns a context's variables. Of two with one name the later wins, as on an NM.
func Environment(c *yarnpb.ContainerLaunchContext) map[string]string {
	env := make(map[string]string, len(c.GetEnvironment()))
	for _, variable := range c.GetEnvironment() {
		env[variable.GetKey()] = variable.GetValue()
	}
	return env
}

// Set gives a variable a value that is shell source.
func Set(c *yarnpb.ContainerLaunchContext, name, source string) {
	Unset(c, name)
	c.Environment = append(c.Environment, &yarnpb.StringStringMap{Key: &name, Value: &source})
}

// SetText gives a variable a value that reaches the container as it is.
func SetText(c *yarnpb.ContainerLaunchContext, name, text string) { Set(c, name, literal(text)) }

// Unescape returns what bash makes of source that has every quote escaped, with no variable expanded. Source with a
// bare quote was not written for bash, and is returned as it is.
func Unescape(source string) string {
	if bareQuotes(source) > 0 {
		return source
	}
	return unescapes.Replace(source)
}

func bareQuotes(source string) int { return strings.Count(withoutEscapes.Replace(source), `"`) }

// Unset removes a variable.
func Unset(c *yarnpb.ContainerLaunchContext, name string) {
	c.Environment = slices.DeleteFunc(c.Environment, func(v *yarnpb.StringStringMap) bool { return v.GetKey() == name })
}

// Wrap runs a line of bash in place of the command. That line finds the original in "$@",
// and so ends with `/bin/bash -c "$@"`. The original stays as it was written, and means what it did.
func Wrap(c *yarnpb.ContainerLaunchContext, script string) {
	c.Command = slices.Insert(c.Command, 0, literal(script+` /bin/bash -c "$@"`)+`" bash "`)
}

var (
	escapes        = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	unescapes      = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`")
	withoutEscapes = strings.NewReplacer(`\\`, "", `\"`, "")
)

// literal is the source that reaches a container as this very text. An NM replaces its markers before bash
// reads anything, and would turn {{ into $, so they are broken up with empty quotes.
func literal(text string) string {
	escaped := escapes.Replace(text)
	source := make([]byte, 0, len(escaped)+len(escaped)/8)
	var last byte
	for _, char := range []byte(escaped) {
		doubled := char == last && (char == '{' || char == '}')
		startsMarker := last == '<' && 'A' <= char && char <= 'Z'
		if doubled || startsMarker {
			source = append(source, `""`...)
		}
		source = append(source, char)
		last = char
	}
	return string(source)
}

// breakUp puts empty quotes between all characters, which bash removes and an NM does not.
func breakUp(text string) string { return strings.Join(strings.Split(text, ""), `""`) }

// editSource applies edit to every command and value. It replaces pointers, since messages may share them.
func editSource(c *yarnpb.ContainerLaunchContext, edit func(variable, source string) string) {
	for i, command := range c.GetCommand() {
		c.Command[i] = edit("", command)
	}
	for _, variable := range c.GetEnvironment() {
		if edited := edit(variable.GetKey(), variable.GetValue()); edited != variable.GetValue() {
			variable.Value = &edited
		}
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// IsVariable tells whether bash can export a name.
func IsVariable(name string) bool { return variableName.MatchString(name) }
