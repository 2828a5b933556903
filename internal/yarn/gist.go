package yarn

import "bytes"

// Gist leaves out the time and the figures of a waiting job's diagnostics, which change with every pass. They look like
// "[Thu Dec 31 06:00:00 +0000 2026] Application is added to the scheduler and is not yet activated. Details : ...".
func Gist[T string | []byte](diagnostics T) T {
	gist := []byte(diagnostics)
	if _, rest, found := bytes.Cut(gist, []byte("] ")); found && gist[0] == '[' {
		gist = rest
	}
	gist, _, _ = bytes.Cut(gist, []byte("Details :"))
	gist, _, _ = bytes.Cut(gist, []byte("Last Node which was processed"))
	return T(gist)
}
