// Package files reaches the file systems from which NodeManagers fetch: local ones, HDFS and WebHDFS.
package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// timeout bounds one operation, which may be the upload of the relay's binary.
const timeout = 30 * time.Second

// A Path is a file's URL, as Hadoop writes it: nothing in it is escaped.
type Path struct{ Scheme, Authority, Name string }

// Parse reads a path on a file system that the gateway can reach. One with no scheme is local.
func Parse(text string) (Path, error) {
	p := Split(text)
	switch local := p.Scheme == "file"; {
	case !local && p.Scheme != "hdfs" && p.Scheme != "webhdfs" && p.Scheme != "swebhdfs":
		return p, fmt.Errorf("%q is not on file://, hdfs://, webhdfs:// or swebhdfs://", text)
	case local && (p.Authority != "" || !path.IsAbs(p.Name)):
		return p, fmt.Errorf("%q is not a full path such as file:///shared/libs.tgz", text)
	case !local && (p.Authority == "" || p.Name == "."):
		return p, fmt.Errorf("%q lacks a NameNode or a path, as in %s://nn/libs.tgz", text, p.Scheme)
	}
	return p, nil
}

// Split is Parse for any file system, with no checks.
func Split(text string) (p Path) {
	scheme, rest, found := strings.Cut(text, ":/")
	if !found || strings.Contains(scheme, "/") {
		return Path{Scheme: "file", Name: path.Clean(text)}
	}
	if rest, found = strings.CutPrefix(rest, "/"); found {
		p.Authority, rest, found = strings.Cut(rest, "/")
	} else {
		found = true
	}
	if p.Scheme, p.Name = strings.ToLower(scheme), "."; found {
		p.Name = path.Clean("/" + rest)
	}
	return p
}

func (p Path) String() string {
	return p.Scheme + "://" + p.Authority + strings.TrimPrefix(p.Name, ".")
}

// Join returns a path below p.
func (p Path) Join(names ...string) Path {
	p.Name = path.Join(append([]string{p.Name}, names...)...)
	return p
}

// HostPort gives 0 for a port that is not written.
func (p Path) HostPort() (host string, port int) {
	parsed := url.URL{Host: p.Authority}
	port, _ = strconv.Atoi(parsed.Port())
	return parsed.Hostname(), port
}

// URL is the form of a path in a launch context.
func (p Path) URL() *yarnpb.URL {
	u := &yarnpb.URL{Scheme: &p.Scheme, Port: new(int32(-1)), File: &p.Name}
	if host, port := p.HostPort(); host != "" {
		if u.Host = &host; port != 0 {
			u.Port = new(int32(port))
		}
	}
	return u
}

// Info is what an NM checks of a file, and who may change it.
type Info struct {
	Size      int64
	Timestamp int64 // in milliseconds
	Mode      fs.FileMode
	Owner     string
}

// A system is one kind of file system, as one user.
type system interface {
	stat(name string) (Info, error)
	list(folder string) ([]string, error)
	makeFolder(name string, mode fs.FileMode) error
	create(name string, mode fs.FileMode, content []byte) error
	rename(from, to string) error
	remove(name string) error
	close()
}

// A Client acts as one user. An error wraps [fs.ErrNotExist], or [yarn.ErrUnavailable] if a server did not answer.
type Client struct {
	User string
	// ForOther says that User is not the gateway's own, so that on a local file system new files must be handed over.
	ForOther bool
	Kerberos Kerberos
	// NameNodes, if set, gives the addresses of an HA name service, or nil. With web set, they are those of WebHDFS.
	NameNodes func(service string, web bool) []string
}

func (c Client) addresses(p Path, defaultPort string) []string {
	host, port := p.HostPort()
	if port != 0 {
		return []string{p.Authority}
	}
	if c.NameNodes != nil {
		if addresses := c.NameNodes(host, p.Scheme != "hdfs"); len(addresses) > 0 {
			return addresses
		}
	}
	return []string{net.JoinHostPort(host, defaultPort)}
}

func (c Client) do(ctx context.Context, p Path, work func(system) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var s system
	switch p.Scheme {
	case "hdfs":
		s, err = openHDFS(ctx, c.addresses(p, "8020"), c.User, c.Kerberos)
	case "webhdfs":
		s = &webHDFS{ctx, "http", c.addresses(p, "9870"), c.User, c.Kerberos}
	case "swebhdfs":
		s = &webHDFS{ctx, "https", c.addresses(p, "9871"), c.User, c.Kerberos}
	default:
		s = local{c}
	}
	if err == nil {
		defer s.close()
		err = work(s)
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p, err)
	}
	return nil
}

func unavailable(err error) error {
	return fmt.Errorf("its file system is %w: %s", yarn.ErrUnavailable, err.Error())
}

// Owns tells whether only this client's user can change a file, or replace what is in a folder.
func (c Client) Owns(p Path, info Info) bool {
	user := c.User
	if p.Scheme == "file" {
		user = nameOf(os.Geteuid())
	}
	return (info.Owner == user || p.Scheme == "file" && info.Owner == "root") && (info.Mode&0o022 == 0 || info.Mode&fs.ModeSticky != 0 && info.Mode.IsDir())
}

// Stat follows links.
func (c Client) Stat(ctx context.Context, p Path) (info Info, err error) {
	err = c.do(ctx, p, func(s system) (err error) {
		info, err = s.stat(p.Name)
		return err
	})
	return info, err
}

// List returns the names in a folder.
func (c Client) List(ctx context.Context, p Path) (names []string, err error) {
	err = c.do(ctx, p, func(s system) (err error) {
		names, err = s.list(p.Name)
		return err
	})
	return names, err
}

// MakeFolder gives a new folder exactly this mode, and any new parents 0755. It leaves one that is there as it is.
func (c Client) MakeFolder(ctx context.Context, p Path, mode fs.FileMode) error {
	return c.do(ctx, p, func(s system) error {
		var ensure func(name string, mode fs.FileMode) error
		ensure = func(name string, mode fs.FileMode) error {
			if _, err := s.stat(name); !errors.Is(err, fs.ErrNotExist) || name == "/" {
				return err
			}
			if err := ensure(path.Dir(name), 0o755); err != nil {
				return err
			}
			return s.makeFolder(name, mode)
		}
		return ensure(p.Name, mode)
	})
}

// Create writes a new file, which has its mode from the first byte.
func (c Client) Create(ctx context.Context, p Path, mode fs.FileMode, content []byte) (info Info, err error) {
	err = c.do(ctx, p, func(s system) (err error) {
		if err = s.create(p.Name, mode, content); err == nil {
			info, err = s.stat(p.Name)
		}
		return err
	})
	return info, err
}

// Rename may replace a file at the new path, or fail.
func (c Client) Rename(ctx context.Context, from, to Path) error {
	return c.do(ctx, from, func(s system) error { return s.rename(from.Name, to.Name) })
}

// Remove removes one file.
func (c Client) Remove(ctx context.Context, p Path) error {
	return c.do(ctx, p, func(s system) error { return s.remove(p.Name) })
}
