package files

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Path is a file's URL, as Hadoop writes it: nothing in it is escaped.
type Path struct{ Scheme, Authority, Name string }

// Parse reads a path on a file system that the gateway can reach. One with no scheme is local.
func Parse(text string) (Path, error) {
	p := Split(text)
	local := p.Scheme == "file"
	switch {
	case !slices.Contains([]string{"file", "hdfs", "webhdfs", "swebhdfs"}, p.Scheme):
		return p, fmt.Errorf("%q is not on file://, hdfs://, webhdfs:// or swebhdfs://", text)
	case local && (p.Authority != "" || !path.IsAbs(p.Name)):
		return p, fmt.Errorf("%q is not a full path such as file:///shared/libs.tgz", text)
	case !local && (p.Authority == "" || p.Name == "."):
		return p, fmt.Errorf("%q lacks a NameNode or a path, as in %s://nn/libs.tgz", text, p.Scheme)
	}
	return p, nil
}

// Split is Parse for any file system, with no checks. A URL with no path, such as hdfs://nn, gets the Name ".".
func Split(text string) (p Path) {
	scheme, rest, found := strings.Cut(text, ":/")
	if !found || strings.Contains(scheme, "/") {
		return Path{Scheme: "file", Name: path.Clean(text)}
	}
	p.Scheme = strings.ToLower(scheme)
	hasName := true
	if afterSlashes, hasAuthority := strings.CutPrefix(rest, "/"); hasAuthority {
		p.Authority, rest, hasName = strings.Cut(afterSlashes, "/")
	}
	p.Name = "."
	if hasName {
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
		u.Host = &host
		if port != 0 {
			u.Port = new(int32(port))
		}
	}
	return u
}
