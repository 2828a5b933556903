package journal

import (
	"time"

	"golang.org/x/sys/unix"
)

func identify(path string) (fileID, error) {
	var found unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &found)
	if err != nil || found.Mask&unix.STATX_BTIME == 0 { // old kernels and some sandboxes lack statx
		return identifyByInode(path)
	}
	return fileID{Inode: found.Ino, Born: time.Unix(found.Btime.Sec, int64(found.Btime.Nsec)).UnixNano()}, nil
}
