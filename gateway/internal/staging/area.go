// Package staging has the files that nodes fetch for a job: the configured resources, the relay's binaries,
// and variables that were too large for the environment.
package staging

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const refreshEvery = 5 * time.Second

// An Area is the files of one cluster: its configured resources, and its staging folder if it has one.
type Area struct {
	client    files.Client
	resources map[string]string // a name of each, by path
	folder    string            // empty if there is none
	builds    Builds            // those to keep in the folder
	files     atomic.Pointer[map[string]place.File]
	stageErr  atomic.Pointer[error] // how the last attempt to stage the builds went; nil before the first
	tried     chan struct{}         // closed after the first
}

// NewArea reads nothing yet. resources has a name of each of the cluster's resources, by path.
func NewArea(settings *config.Config, c config.Cluster, resources map[string]string, builds Builds) *Area {
	a := &Area{resources: resources, folder: c.Staging, tried: make(chan struct{})}
	a.client.User = settings.User
	a.client.TLS = c.TLS.Loaded
	a.client.Kerberos = files.Kerberos{
		Identity:     settings.Kerberos.Identity,
		OwnName:      settings.Kerberos.OwnName,
		NameNode:     c.Kerberos.NN,
		DataTransfer: c.Kerberos.DataTransfer,
	}
	if c.Conf != nil {
		a.client.NameNodes = c.Conf.NameNodes
	}
	if a.folder != "" {
		a.builds = builds
	}
	return a
}

// Inherit starts from what the area under the last settings knew of its files.
func (a *Area) Inherit(earlier *Area) { a.files.Store(earlier.files.Load()) }

// Folder returns the staging folder's URL, or "".
func (a *Area) Folder() string { return a.folder }

// Files returns what was last found at each path. It is nil before the first look.
func (a *Area) Files() map[string]place.File {
	if found := a.files.Load(); found != nil {
		return *found
	}
	return nil
}

// Ready is closed once Run has looked at the files, and has tried to stage the relay.
func (a *Area) Ready() <-chan struct{} { return a.tried }

// Refresh looks at every file again. While a file system is unavailable, what was last known of its files stands.
func (a *Area) Refresh(ctx context.Context) {
	_ = a.refresh(ctx) // Run logs an unavailable file system
}

// refresh returns the error of a file system that is unavailable, if any is.
func (a *Area) refresh(ctx context.Context) (unavailable error) {
	found := map[string]place.File{}
	paths := slices.Collect(maps.Keys(a.resources))
	for _, b := range a.builds {
		paths = append(paths, a.pathOf(b).String())
	}
	if a.folder != "" {
		paths = append(paths, a.folder)
	}
	for _, path := range paths {
		found[path] = a.stat(ctx, path)
		if !errors.Is(found[path].Err, yarn.ErrUnavailable) {
			continue
		}
		unavailable = found[path].Err
		if last, known := a.Files()[path]; known && last.Err == nil && path != a.folder {
			found[path] = last
		}
	}
	if !errors.Is(ctx.Err(), context.Canceled) { // a caller that has left says nothing about the files
		a.files.Store(&found)
	}
	return unavailable
}

func (a *Area) stat(ctx context.Context, path string) place.File {
	info, err := a.client.Stat(ctx, files.Split(path))
	return place.File{Info: info, Err: err}
}

// Run keeps the relay staged and what is known of the files fresh, and removes the files of jobs that have ended,
// until ctx ends. It calls refreshed after each look at the files.
func (a *Area) Run(
	ctx context.Context, log *slog.Logger, hasEnded func(context.Context, yarn.AppID) bool, refreshed func(),
) {
	var unavailable error
	for {
		before := unavailable
		unavailable = a.refresh(ctx)
		if unavailable != nil && before == nil && ctx.Err() == nil {
			log.Warn("cannot reach the files for jobs", "cause", unavailable)
		} else if unavailable == nil && before != nil {
			log.Info("the files for jobs can be reached again")
		}
		err := a.stageRelay(ctx)
		earlier := a.stageErr.Swap(&err)
		if earlier == nil {
			close(a.tried)
		}
		refreshed()
		failedBefore := earlier != nil && *earlier != nil
		if err != nil && !failedBefore && ctx.Err() == nil {
			log.Warn("the relay cannot be used", "staging", a.folder, "cause", err)
		}
		if a.folder != "" && a.Files()[a.folder].Err == nil {
			a.removeEnded(ctx, log, hasEnded)
		}
		hasFiles := a.folder != "" || len(a.resources) > 0
		if !hasFiles || !wait.For(ctx, refreshEvery) {
			return
		}
	}
}

// Check lists the resources that are missing, and what else an operator should know. It changes nothing.
func (a *Area) Check(ctx context.Context) (missing, warnings []string) {
	a.Refresh(ctx)
	for _, path := range slices.Sorted(maps.Keys(a.resources)) {
		file := a.Files()[path]
		if file.Err != nil {
			missing = append(missing, fmt.Sprintf("the resource %q: %v", a.resources[path], file.Err))
		} else if strings.HasPrefix(path, "file:") && file.Timestamp%1000 != 0 {
			warnings = append(warnings, fmt.Sprintf("the time of %s is not in whole seconds, so an NM on an early "+
				"Java 8 takes it for changed; set it with `touch -d`", path))
		}
	}
	if err := a.checkOwnership(ctx); err != nil {
		warnings = append(warnings, fmt.Sprintf("the relay cannot be used: %v", err))
	}
	return missing, warnings
}
