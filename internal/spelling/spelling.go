// Package spelling suggests what a mistyped name was meant to be.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name with the fewest edits from typed, the earliest if several tie.
func Nearest(typed string, known []string) string {
	typed = strings.ToLower(typed[:min(len(typed), 100)])
	var nearest string
	var fewest int
	for i, name := range known {
		if edits := levenshtein.ComputeDistance(typed, strings.ToLower(name)); i == 0 || edits < fewest {
			nearest = name
			fewest = edits
		}
	}
	return nearest
}
