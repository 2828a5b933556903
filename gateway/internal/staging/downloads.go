package staging

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
)

// maxFetches bounds the nodes that are sent the relay at once, each through a buffer of 32 KiB. The rest wait.
const maxFetches = 256

// keepTimeout is how long a job waits for the copy of the relay, which it can start without.
const keepTimeout = 5 * time.Second

// Downloads serves the relay to nodes that fetch it from the gateway. A job names its build by hash, and its next
// attempt may come after an upgrade of the gateway. So each build that a job was given is kept in the state folder.
type Downloads struct {
	builds   Builds
	folder   string // empty if the state is a database
	fetching chan struct{}
	kept     atomic.Bool
}

// NewDownloads takes the gateway's `state`.
func NewDownloads(builds Builds, state string) *Downloads {
	d := &Downloads{builds: builds, fetching: make(chan struct{}, maxFetches)}
	if !journal.IsDatabase(state) {
		d.folder = filepath.Join(state, relayFolder)
	}
	return d
}

// Keep copies this gateway's builds into the state folder, unless that has been done.
func (d *Downloads) Keep() error {
	if d.folder == "" || d.kept.Load() {
		return nil
	}
	_, err := wait.ForDisk(context.Background(), d.folder, keepTimeout, func() (struct{}, error) {
		err := d.copyBuilds()
		d.kept.Store(err == nil)
		return struct{}{}, err
	})
	return err
}

func (d *Downloads) copyBuilds() error {
	if err := os.MkdirAll(d.folder, 0o700); err != nil {
		return err
	}
	for _, b := range d.builds {
		path := filepath.Join(d.folder, b.hash)
		if info, err := os.Stat(path); err == nil && info.Size() == b.size {
			continue
		}
		file, err := os.CreateTemp(d.folder, "partial-") // a later release would serve a half copy under its name
		if err != nil {
			return err
		}
		_, err = io.Copy(file, b.content())
		if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
			err = os.Rename(file.Name(), path)
		}
		if err != nil {
			return errors.Join(err, os.Remove(file.Name()))
		}
	}
	return nil
}

var sha256Text = regexp.MustCompile(`^[0-9a-f]{64}$`)

// ServeHTTP serves the build that the path value "hash" names, and nothing else.
func (d *Downloads) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case d.fetching <- struct{}{}:
		defer func() { <-d.fetching }()
	case <-r.Context().Done():
		return
	}
	hash := r.PathValue("hash")
	for _, b := range d.builds {
		if b.hash == hash {
			sendBuild(w, b.content(), b.size)
			return
		}
	}
	if d.folder == "" || !sha256Text.MatchString(hash) {
		http.NotFound(w, r)
		return
	}
	file, err := os.Open(filepath.Join(d.folder, hash))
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
	_, _ = io.Copy(w, content) // the node finds any damage by the hash
}
