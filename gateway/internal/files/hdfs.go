package files

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/wait"
)

// stickyBit is where Hadoop has it. Go's own is far above the permissions.
const stickyBit = 0o1000

func unixMode(mode fs.FileMode) fs.FileMode {
	if mode&fs.ModeSticky != 0 {
		return mode.Perm() | stickyBit
	}
	return mode.Perm()
}

func goMode(mode fs.FileMode) fs.FileMode {
	if mode&stickyBit != 0 {
		return mode&^stickyBit | fs.ModeSticky
	}
	return mode
}

const (
	dialTimeout = 5 * time.Second
	// replicationPoll is how often a NameNode is asked whether a new file is complete.
	replicationPoll = 20 * time.Millisecond
)

type nativeHDFS struct {
	ctx    context.Context
	client *hdfs.Client
}

func openHDFS(ctx context.Context, addresses []string, user string, login Kerberos) (system, error) {
	// The library's calls take no context, so its connections end with this one.
	dial := func(_ context.Context, protocol, address string) (net.Conn, error) {
		dialing, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := network.Dial(dialing, protocol, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
	options := hdfs.ClientOptions{Addresses: addresses, User: user, NamenodeDialFunc: dial, DatanodeDialFunc: dial}
	login.logIn(&options)
	client, err := hdfs.NewClient(options)
	if err != nil {
		if isSASLFailure(err) {
			login.Identity.InvalidateTickets()
		}
		return nil, unavailable(err)
	}
	return nativeHDFS{ctx: ctx, client: client}, nil
}

// isSASLFailure goes by the wording, since the library has no type for a failed login.
func isSASLFailure(err error) bool { return strings.Contains(err.Error(), "SASL") }

// isRetriable tells whether a NameNode's exception means "not here" or "not now".
func isRetriable(class string) bool {
	return strings.HasSuffix(class, "StandbyException") ||
		strings.HasSuffix(class, "SafeModeException") ||
		strings.HasSuffix(class, "RetriableException")
}

// classify leaves a NameNode's final refusal as it is, and marks any other error as unavailable.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrPermission) {
		return err
	}
	var thrown hdfs.Error
	if errors.As(err, &thrown) && !isRetriable(thrown.Exception()) {
		return err
	}
	return unavailable(err)
}

func (h nativeHDFS) stat(name string) (Info, error) {
	found, err := h.client.Stat(name)
	if err != nil {
		return Info{}, classify(err)
	}
	return Info{
		Size:      found.Size(),
		Timestamp: found.ModTime().UnixMilli(),
		Mode:      goMode(found.Mode()),
		Owner:     found.(*hdfs.FileInfo).Owner(),
	}, nil
}

func (h nativeHDFS) list(folder string) (names []string, err error) {
	entries, err := h.client.ReadDir(folder)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, classify(err)
}

func (h nativeHDFS) makeFolder(name string, mode fs.FileMode) error {
	return classify(h.client.MkdirAll(name, unixMode(mode)))
}

func (h nativeHDFS) create(name string, mode fs.FileMode, content []byte) error {
	defaults, err := h.client.ServerDefaults()
	if err != nil {
		return classify(err)
	}
	file, err := h.client.CreateFile(name, defaults.Replication, defaults.BlockSize, mode)
	if err != nil {
		return classify(err)
	}
	if _, err = file.Write(content); err == nil {
		err = file.Close()
	}
	for errors.Is(err, hdfs.ErrReplicating) && wait.For(h.ctx, replicationPoll) {
		err = file.Close()
	}
	if err != nil {
		_ = h.client.Remove(name) // the first error says more
	}
	return classify(err)
}

func (h nativeHDFS) rename(from, to string) error { return classify(h.client.Rename(from, to)) }
func (h nativeHDFS) remove(name string) error     { return classify(h.client.Remove(name)) }
func (h nativeHDFS) close()                       { _ = h.client.Close() }
