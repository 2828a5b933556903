package staging

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
	elf.EM_X86_64:  "amd64",
	elf.EM_AARCH64: "arm64",
	elf.EM_PPC64:   "ppc64le",
	elf.EM_S390:    "s390x",
	elf.EM_RISCV:   "riscv64",
}

// Builds are the relay's binaries, one for each kind of processor.
type Builds []build

// Installed returns the builds that lie beside this program.
var Installed = sync.OnceValue(func() Builds {
	program, _ := os.Executable() // with none, nothing is found
	return findBuilds(filepath.Dir(program))
})

// findBuilds takes yarngate-am and any yarngate-am-SUFFIX. Each one's header says which processor it is for.
func findBuilds(folder string) (builds Builds) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Name() != relayName && !strings.HasPrefix(entry.Name(), relayName+"-") {
			continue
		}
		found, err := openBuild(filepath.Join(folder, entry.Name()))
		if err == nil && !slices.ContainsFunc(builds, func(b build) bool { return b.arch == found.arch }) {
			builds = append(builds, found)
		}
	}
	return builds
}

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
		path:    path,
		arch:    processors[header.Machine],
		hash:    hex.EncodeToString(hash.Sum(nil)),
		size:    size,
		dynamic: slices.ContainsFunc(header.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
		file:    file,
	}, err
}

func (b build) content() *io.SectionReader { return io.NewSectionReader(b.file, 0, b.size) }

func (b build) read() ([]byte, error) {
	content, err := io.ReadAll(b.content())
	if sum := sha256.Sum256(content); err != nil || hex.EncodeToString(sum[:]) != b.hash {
		return nil, fmt.Errorf("%s has changed since the gateway started; restart it", b.path)
	}
	return content, nil
}

// Err is nil if there is a build at all.
func (builds Builds) Err() error {
	if len(builds) == 0 {
		return errors.New("install " + relayName + " beside yarngate")
	}
	return nil
}

// Hashes returns the SHA-256 of each build, by its processor.
func (builds Builds) Hashes() map[string]string {
	hashes := map[string]string{}
	for _, b := range builds {
		hashes[b.arch] = b.hash
	}
	return hashes
}

// Warnings lists what an operator should know of the builds.
func (builds Builds) Warnings() (warnings []string) {
	if err := builds.Err(); err != nil {
		return []string{"jobs that need the relay will be refused; " + err.Error()}
	}
	for _, b := range builds {
		if b.dynamic {
			warnings = append(warnings,
				b.path+" needs shared libraries, which a node or an image may lack; build it with CGO_ENABLED=0")
		}
	}
	return warnings
}
