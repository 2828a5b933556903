package gateway

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

const relayName = "yarngate-am"

// A build is the relay's binary for one kind of processor.
type build struct {
	path, arch string
	hash       string // SHA-256
	size       int64
	dynamic    bool
	file       *os.File // kept open, since an upgrade replaces the file at path before the gateway restarts
}

var processors = map[elf.Machine]string{
	elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x", elf.EM_RISCV: "riscv64",
}

// findBuilds takes yarngate-am, and any yarngate-am-SUFFIX, from beside this program. Each one's header says what it is for.
var findBuilds = sync.OnceValue(func() (builds []build) {
	program, _ := os.Executable() // with none, nothing is found
	entries, _ := os.ReadDir(filepath.Dir(program))
	for _, entry := range entries {
		if entry.Name() != relayName && !strings.HasPrefix(entry.Name(), relayName+"-") {
			continue
		}
		found, err := openBuild(filepath.Join(filepath.Dir(program), entry.Name()))
		if err == nil && !slices.ContainsFunc(builds, func(b build) bool { return b.arch == found.arch }) {
			builds = append(builds, found)
		}
	}
	return builds
})

func openBuild(path string) (build, error) {
	file, err := os.Open(path)
	if err != nil {
		return build{}, err
	}
	header, err := elf.NewFile(file)
	if err != nil || processors[header.Machine] == "" {
		return build{}, errors.Join(errors.New("it is not a program for Linux"), file.Close())
	}
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	return build{
		path: path, arch: processors[header.Machine], hash: hex.EncodeToString(hash.Sum(nil)), size: size, file: file,
		dynamic: slices.ContainsFunc(header.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
	}, err
}

func (b build) content() *io.SectionReader { return io.NewSectionReader(b.file, 0, b.size) }

func (b build) read() ([]byte, error) {
	var content bytes.Buffer
	_, err := content.ReadFrom(b.content())
	if sum := sha256.Sum256(content.Bytes()); err != nil || hex.EncodeToString(sum[:]) != b.hash {
		return nil, fmt.Errorf("%s has changed since the gateway started; restart it", b.path)
	}
	return content.Bytes(), nil
}

var errNoBuild = errors.New("install " + relayName + " beside yarngate")

func buildWarnings() (warnings []string) {
	if len(findBuilds()) == 0 {
		return []string{"jobs that need the relay will be refused; " + errNoBuild.Error()}
	}
	for _, b := range findBuilds() {
		if b.dynamic {
			warnings = append(warnings, b.path+" needs shared libraries, which a node or an image may lack; build it with CGO_ENABLED=0")
		}
	}
	return warnings
}

// maxFetches bounds the nodes that are sent the relay at once, each through a buffer of 32 KiB. The rest wait their turn.
const maxFetches = 256

// A shelf has the builds that nodes may fetch. A job names its build by hash, and its next attempt may come after
// an upgrade of the gateway. So each build that a job was given is kept in the state folder.
type shelf struct {
	folder string // empty if the state is a database
	turns  chan struct{}
	keep   func() error // stores this gateway's builds, once
}

func newShelf(state string) *shelf {
	s := &shelf{turns: make(chan struct{}, maxFetches)}
	if !journal.IsDatabase(state) {
		s.folder = filepath.Join(state, relayFolder)
	}
	s.keep = sync.OnceValue(s.store)
	return s
}

func (s *shelf) store() error {
	if s.folder == "" {
		return nil
	}
	if err := os.MkdirAll(s.folder, 0o700); err != nil {
		return err
	}
	for _, b := range findBuilds() {
		path := filepath.Join(s.folder, b.hash)
		if info, err := os.Stat(path); err == nil && info.Size() == b.size {
			continue
		}
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, b.content())
		if err := errors.Join(err, file.Close()); err != nil {
			return errors.Join(err, os.Remove(path))
		}
	}
	return nil
}

var sha256Text = regexp.MustCompile(`^[0-9a-f]{64}$`)

// serveRelay serves builds of the relay, and nothing else.
func (s *server) serveRelay(w http.ResponseWriter, r *http.Request) {
	select {
	case s.shelf.turns <- struct{}{}:
		defer func() { <-s.shelf.turns }()
	case <-r.Context().Done():
		return
	}
	hash := r.PathValue("hash")
	for _, b := range findBuilds() {
		if b.hash == hash {
			sendBuild(w, b.content(), b.size)
			return
		}
	}
	if s.shelf.folder == "" || !sha256Text.MatchString(hash) {
		http.NotFound(w, r)
		return
	}
	file, err := os.Open(filepath.Join(s.shelf.folder, hash))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil {
		sendBuild(w, file, info.Size())
	}
}

func sendBuild(w http.ResponseWriter, content io.Reader, size int64) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(w, content) // the node finds any fault by the hash
}
