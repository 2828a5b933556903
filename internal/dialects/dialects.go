// Package dialects says which releases speak which framing of Hadoop RPC.
package dialects

import (
	"slices"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/schemas"
)

// Of returns the framing that a release speaks.
func Of(r *schemas.Release) hrpc.Dialect {
	switch {
	case r.Has(schemas.SignedCallIDs):
		return hrpc.IPC9
	case r.Has(schemas.IPC9):
		return hrpc.IPC9Beta
	case r.Has(schemas.IPC8):
		return hrpc.IPC8
	}
	return hrpc.IPC7
}

// Releases lists the reference releases that speak a dialect, oldest first.
func Releases(dialect hrpc.Dialect) []*schemas.Release {
	return slices.DeleteFunc(schemas.Embedded().Releases(), func(r *schemas.Release) bool { return Of(r) != dialect })
}
