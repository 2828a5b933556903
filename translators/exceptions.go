package translators

import (
	"regexp"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
)

// alphaText finds the message in an alpha error, which is a pair of stack traces. Each opens with a class name.
var alphaText = regexp.MustCompile(`(?m)^\s*(?:[a-z0-9_]+\.)+[A-Za-z0-9_$]+: (.+)$`)

// ReadException gives a cluster's exception the class and the text that the newest release would use.
func (a *Adapter) ReadException(class, message string) (newClass, newMessage string) {
	if class == yarn.AlphaException {
		class = yarn.Exception
		message = alphaMessage(message)
	}
	if class == yarn.Exception && saysApplicationIsAbsent(message) {
		class = yarn.ApplicationNotFoundException
	}
	return class, message
}

// alphaMessage strips the stack traces from an alpha exception. Their layout is part of Hadoop's wire format.
func alphaMessage(text string) string {
	if match := alphaText.FindStringSubmatch(text); match != nil && strings.HasPrefix(text, "RemoteTrace:") {
		return match[1]
	}
	return text
}

// saysApplicationIsAbsent matches Hadoop's own text, since releases up to 2.1.0-beta have no class for this error.
func saysApplicationIsAbsent(message string) bool {
	return strings.Contains(message, "Trying to kill an absent application")
}

// WriteException gives an exception a class that the client can unwrap. Later clients turn a class that they
// lack into YarnException by themselves; an alpha client would throw an unchecked one with no text.
func (a *Adapter) WriteException(class, message string) (newClass, newMessage string) {
	switch {
	case !a.alpha || class == yarn.AlphaException:
		return class, message
	case class == yarn.Exception:
		return yarn.AlphaException, message
	}
	return yarn.AlphaException, class + ": " + message
}
