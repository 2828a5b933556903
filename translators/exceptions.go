package translators

import (
	"regexp"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
)

// alphaText finds the message in an alpha error, which is a pair of stack traces. Either opens with a class name.
var alphaText = regexp.MustCompile(`(?m)^\s*(?:[a-z0-9_]+\.)+[A-Za-z0-9_$]+: (.+)$`)

// ReadException gives a cluster's exception the class and the text that the newest release would use.
func (a *Adapter) ReadException(class, message string) (newClass, newMessage string) {
	if class == yarn.AlphaException {
		class = yarn.Exception
		if match := alphaText.FindStringSubmatch(message); match != nil && strings.HasPrefix(message, "RemoteTrace:") {
			message = match[1]
		}
	}
	// Up to 2.1.0-beta only the text tells.
	if class == yarn.Exception && strings.Contains(message, "Trying to kill an absent application") {
		class = yarn.ApplicationNotFoundException
	}
	return class, message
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
