package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	tendEvery = 5 * time.Second
	// jobsFolder holds jobs' own files. Any user may add one, and nobody else may list, read or remove it.
	jobsFolder, jobsMode = "jobs", fs.ModeSticky | 0o733
)

// A depot is the files that one cluster's nodes fetch: its configured resources, and its staging folder.
type depot struct {
	client    files.Client
	resources map[string]string // a name of each, by path
	staging   string            // empty if there is none
	builds    []build           // of the relay
	opened    time.Time
	staged    atomic.Pointer[error] // how the last attempt to stage those went; nil before the first
	latest    atomic.Pointer[map[string]place.File]
}

func newDepot(settings *config.Config, c config.Cluster, rules *place.Rules) *depot {
	d := &depot{client: files.Client{User: settings.User}, resources: rules.Paths(c.Name), staging: c.Staging, opened: time.Now()}
	d.client.Kerberos = files.Kerberos{Identity: settings.Kerberos.Identity, OwnName: settings.Kerberos.OwnName, NameNode: c.Kerberos.NN, DataTransfer: c.Kerberos.DataTransfer}
	if d.staging != "" {
		d.builds = findBuilds()
	}
	if c.Conf != nil {
		d.client.NameNodes = c.Conf.NameNodes
	}
	return d
}

func (d *depot) known() map[string]place.File {
	if found := d.latest.Load(); found != nil {
		return *found
	}
	return nil
}

func (d *depot) await(ctx context.Context) {
	for d.staged.Load() == nil && time.Since(d.opened) < snapshotWait && wait.For(ctx, 5*time.Millisecond) { //nolint:revive // waiting is the work
	}
}

// lookUp keeps what was last known of a resource while its file system is away.
func (d *depot) lookUp(ctx context.Context) {
	found := map[string]place.File{}
	paths := slices.Collect(maps.Keys(d.resources))
	for _, b := range d.builds {
		paths = append(paths, d.pathOf(b).String())
	}
	for _, path := range paths {
		info, err := d.client.Stat(ctx, files.Split(path))
		found[path] = place.File{Info: info, Err: err}
		if last, known := d.known()[path]; known && errors.Is(err, yarn.ErrUnavailable) && last.Err == nil {
			found[path] = last
		}
	}
	if d.staging != "" {
		info, err := d.client.Stat(ctx, files.Split(d.staging))
		found[d.staging] = place.File{Info: info, Err: err}
	}
	d.latest.Store(&found)
}

func (d *depot) lookUpBriefly(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, secondLook)
	defer cancel()
	d.lookUp(ctx)
}

// check changes nothing.
func (d *depot) check(ctx context.Context, check *ClusterCheck) {
	d.lookUp(ctx)
	for _, path := range slices.Sorted(maps.Keys(d.resources)) {
		switch file := d.known()[path]; {
		case file.Err != nil:
			check.Missing = append(check.Missing, fmt.Sprintf("the resource %q: %v", d.resources[path], file.Err))
		case strings.HasPrefix(path, "file:") && file.Timestamp%1000 != 0:
			check.Warnings = append(check.Warnings, fmt.Sprintf(
				"the time of %s is not in whole seconds, so an NM on an early Java 8 takes it for changed; set it with `touch -d`", path))
		}
	}
	if err := d.inspect(ctx); err != nil {
		check.Warnings = append(check.Warnings, fmt.Sprintf("the relay cannot be used: %v", err))
	}
}

// tend keeps what is known of a depot fresh, and removes the files of jobs that have ended, until ctx ends.
func (g *gateway) tend(ctx context.Context, d *depot) {
	for more := true; more; more = wait.For(ctx, tendEvery) {
		d.lookUp(ctx)
		err := d.stage(ctx)
		if earlier := d.staged.Swap(&err); err != nil && ctx.Err() == nil && (earlier == nil || *earlier == nil) {
			g.log.Warn("the relay cannot be used", "staging", d.staging, "cause", err)
		}
		if d.staging == "" || d.known()[d.staging].Err != nil {
			continue
		}
		folder := files.Split(d.staging).Join(jobsFolder)
		names, _ := d.client.List(ctx, folder) // the next round tries again
		for _, name := range names {
			prefix, _, _ := strings.Cut(name, ".")
			if id, err := yarn.ParseID(prefix); err != nil || !g.hasEnded(ctx, id) {
				continue
			}
			if err := d.client.Remove(ctx, folder.Join(name)); err != nil && !errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil {
				g.log.Warn("cannot remove an ended job's file", "cause", err)
			}
		}
	}
}

// hasEnded is false of an unknown job, which may be that of another gateway with the same staging folder.
func (g *gateway) hasEnded(ctx context.Context, id yarn.AppID) bool {
	record, _ := g.journal.Get(ctx, id)
	return record != nil && !record.Unfinished()
}

// moveToFile writes a variable to a file that only the job's user can read.
func (d *depot) moveToFile(ctx context.Context, request *queue.Request, am *yarnpb.ContainerLaunchContext, variable config.LargeVariable) error {
	folder, asUser, link := files.Split(d.staging).Join(jobsFolder), d.client, "yarngate-"+variable.Name
	if launchedit.HasResource(am, link) {
		return fmt.Errorf("the job has a local resource called %s", link)
	}
	if err := d.client.MakeFolder(ctx, folder, jobsMode); err != nil {
		return err
	}
	// The name cannot be guessed, so no other user can have made the file first.
	path := folder.Join(request.ID.String() + "." + variable.Name + "." + rand.Text())
	asUser.User, asUser.ForOther = request.User.Short(), true
	info, err := asUser.Create(ctx, path, 0o600, []byte(launchedit.Unescape(launchedit.Environment(am)[variable.Name])))
	if err != nil {
		return err
	}
	launchedit.Resource{Name: link, URL: path.URL(), Size: info.Size, Timestamp: info.Timestamp, Private: true}.AddTo(am)
	launchedit.Unset(am, variable.Name)
	launchedit.Set(am, variable.PathIn, "$PWD/"+link)
	return nil
}
