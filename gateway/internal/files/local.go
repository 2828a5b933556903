package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"
	"time"
)

type local struct{ Client }

func (local) stat(name string) (Info, error) {
	found, err := os.Stat(name)
	if err != nil {
		return Info{}, err
	}
	return Info{
		Size:      found.Size(),
		Timestamp: found.ModTime().UnixMilli(),
		Mode:      found.Mode(),
		Owner:     nameOf(int(found.Sys().(*syscall.Stat_t).Uid)),
	}, nil
}

func nameOf(uid int) string {
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return strconv.Itoa(uid)
}

func (local) list(folder string) (names []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (local) makeFolder(name string, mode fs.FileMode) error {
	if err := os.Mkdir(name, mode); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(name, mode) // the umask may have cut the mode
}

func (l local) create(name string, mode fs.FileMode, content []byte) error {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	// Old JDKs cut a file's time to seconds, and an NM refuses a file whose time is not the one it was told.
	whole := time.Now().Truncate(time.Second)
	if _, err = file.Write(content); err == nil {
		err = errors.Join(file.Chmod(mode), file.Sync(), os.Chtimes(name, whole, whole))
	}
	if err == nil && l.ForOther {
		err = giveTo(file, l.User)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(name) // the first error says more
	}
	return err
}

func giveTo(file *os.File, name string) error {
	account, err := user.Lookup(name)
	if err != nil {
		return fmt.Errorf("the gateway's host has no user %q to own it", name)
	}
	uid, _ := strconv.Atoi(account.Uid)
	if uid != os.Geteuid() && file.Chown(uid, -1) != nil {
		return fmt.Errorf("the gateway may not give a local file to user %q; use staging on HDFS", name)
	}
	return nil
}

func (local) rename(from, to string) error { return os.Rename(from, to) }
func (local) remove(name string) error     { return os.Remove(name) }
func (local) close()                       {}
