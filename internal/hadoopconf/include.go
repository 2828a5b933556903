package hadoopconf

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
)

const (
	maxFileBytes = 16 << 20
	maxIncludes  = 100 // files, in all, that one file may bring in
)

// readFile parses a file, and returns a holder whose children are its root, or what an XInclude at its root names.
func readFile(path string) (*element, error) {
	r := &includer{top: filepath.Dir(path)}
	holder, err := r.read(path)
	if err != nil {
		return nil, err
	}
	holder.warnings = r.warnings
	return holder, nil
}

// An includer reads a file with all that it includes.
type includer struct {
	top      string // the first file's folder
	includes int    // how many have been followed
	warnings []string
}

func (r *includer) read(path string) (*element, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	holder, err := parse(path, filepath.Dir(path), data)
	if err != nil {
		return nil, err
	}
	r.warnings = append(r.warnings, holder.warnings...)
	return holder, r.include(holder, filepath.Dir(path))
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, maxFileBytes)
	}
	return data, err
}

// include replaces each XInclude under e with what it names.
func (r *includer) include(e *element, dir string) error {
	text, children := e.text.String(), e.children
	e.text.Reset()
	e.children = nil
	copied := 0
	for _, child := range children {
		e.text.WriteString(text[copied:child.offset])
		copied = child.offset
		if child.Name.Local != "include" {
			e.adopt(child)
			if err := r.include(child, dir); err != nil {
				return err
			}
			continue
		}
		included, err := r.follow(child, dir)
		if err != nil {
			return err
		}
		e.text.WriteString(included.text.String())
		for _, child := range included.children {
			e.adopt(child)
		}
	}
	e.text.WriteString(text[copied:])
	return nil
}

// follow returns a holder of what an XInclude names. It fetches nothing over the network: a remote include counts
// as missing, and so needs a fallback.
func (r *includer) follow(e *element, dir string) (*element, error) {
	href := e.attribute("href")
	if href == "" { // Hadoop skips it
		return &element{}, nil
	}
	if r.includes >= maxIncludes {
		return nil, fmt.Errorf("%s: more than %d includes; does a file include itself?", e.at, maxIncludes)
	}
	r.includes++
	// From 2.9 Hadoop looks in the conf folder, and before that beside the file that has the include.
	path, missing := locate(href, r.top, dir)
	fallback := e.child("fallback")
	switch {
	case missing == nil && e.attribute("parse") == "text":
		return includeText(e, path)
	case missing == nil:
		return r.read(path)
	case fallback == nil:
		return nil, fmt.Errorf("%s: the include has no fallback, and %w", e.at, missing)
	case isRemote(href):
		r.warnings = append(r.warnings, fmt.Sprintf("%s: %q is remote, so its fallback is used", e.at, href))
	}
	return fallback, r.include(fallback, dir)
}

func includeText(e *element, path string) (*element, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.at, err)
	}
	text, err := fromEncoding(cmp.Or(e.attribute("encoding"), "UTF-8"), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.at, err)
	}
	holder := &element{}
	holder.text.WriteString(text)
	return holder, nil
}

func isRemote(address string) bool {
	target, err := url.Parse(address)
	if err != nil || target.Scheme == "" {
		return false
	}
	return target.Scheme != "file" || target.Host != "" && target.Host != "localhost"
}

// locate finds the local file that a path or a URL names, in the first of the folders that has it.
// Its error is never fs.ErrNotExist, by which callers know that an optional file is itself absent.
func locate(address string, dirs ...string) (path string, err error) {
	if isRemote(address) {
		return "", fmt.Errorf("%q is remote, and is never fetched; copy that file into the folder", address)
	}
	names := []string{address}
	if target, err := url.Parse(address); err == nil {
		names = append(names, cmp.Or(target.Path, target.Opaque, address))
	}
	for _, dir := range dirs {
		for _, name := range names {
			if path = name; !filepath.IsAbs(name) {
				path = filepath.Join(dir, name)
			}
			if _, err := os.Stat(path); !os.IsNotExist(err) {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%s does not exist", path)
}
