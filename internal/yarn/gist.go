package yarn

import "strings"

// Gist leaves out the time and the figures of a waiting job's diagnostics, which change with every pass. They look like
// "[Thu Dec 31 06:00:00 +0000 2026] Application is added to the scheduler and is not yet activated. Details : ...".
func Gist(diagnostics string) string {
	if _, rest, found := strings.Cut(diagnostics, "] "); found && diagnostics[0] == '[' {
		diagnostics = rest
	}
	gist, _, _ := strings.Cut(diagnostics, "Details :")
	gist, _, _ = strings.Cut(gist, "Last Node which was processed")
	return gist
}
