package journal

import (
	"syscall"

	bolt "go.etcd.io/bbolt"
)

// releasePages follows a read of much of the file, whose pages would otherwise count as the gateway's memory for good.
// They stay in the system's cache. The transaction keeps the file mapped where it is.
func releasePages(tx *bolt.Tx) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
}
