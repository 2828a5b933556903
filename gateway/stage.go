package gateway

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/gateway/relay"
	"github.com/yarngate/yarngate/internal/yarn"
)

const relayName, relayFolder = "yarngate-am", "relay"

// A build is the relay's binary for one kind of processor.
type build struct {
	path, arch string
	size       int64
	digest     [sha256.Size]byte
	dynamic    bool
}

var processors = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_PPC64: "ppc64le", elf.EM_S390: "s390x", elf.EM_RISCV: "riscv64"}

// findBuilds takes yarngate-am, and any yarngate-am-SUFFIX, from beside this program. Each one's header says what it is for.
var findBuilds = sync.OnceValue(func() (builds []build) {
	program, _ := os.Executable() // with none, nothing is found
	entries, _ := os.ReadDir(filepath.Dir(program))
	for _, entry := range entries {
		if entry.Name() != relayName && !strings.HasPrefix(entry.Name(), relayName+"-") {
			continue
		}
		path := filepath.Join(filepath.Dir(program), entry.Name())
		content, _ := os.ReadFile(path)
		header, err := elf.NewFile(bytes.NewReader(content))
		if err != nil || processors[header.Machine] == "" || slices.ContainsFunc(builds, func(b build) bool { return b.arch == processors[header.Machine] }) {
			continue
		}
		builds = append(builds, build{
			path: path, arch: processors[header.Machine], size: int64(len(content)), digest: sha256.Sum256(content),
			dynamic: slices.ContainsFunc(header.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }),
		})
	}
	return builds
})

// pathOf names a build by its hash, so that a running job's next attempt still finds its own after an upgrade.
func (d *depot) pathOf(b build) files.Path {
	return files.Split(d.staging).Join(relayFolder, fmt.Sprintf("%s-%x", relayName, b.digest))
}

// inspect says why the relay cannot be staged. It runs as every job's user, so nobody but the operator may be able to replace it.
func (d *depot) inspect(ctx context.Context) error {
	if d.staging == "" {
		return errors.New("to turn the relay on, set `staging` in the gateway's config")
	} else if len(d.builds) == 0 {
		return errors.New("to turn the relay on, install " + relayName + " beside yarngate")
	}
	paths := []files.Path{files.Split(d.staging), files.Split(d.staging).Join(relayFolder)}
	for _, b := range d.builds {
		paths = append(paths, d.pathOf(b))
	}
	for _, path := range paths {
		info, err := d.client.Stat(ctx, path)
		if err == nil && !d.client.Owns(path, info) {
			return fmt.Errorf("%s has the owner %s and the mode %s; only the gateway's user may be able to change it", path, info.Owner, info.Mode)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// stage uploads the builds that are missing. Each appears whole or not at all.
func (d *depot) stage(ctx context.Context) error {
	if err := d.inspect(ctx); err != nil {
		return err
	}
	for _, b := range d.builds {
		path := d.pathOf(b)
		if file := d.known()[path.String()]; file.Err == nil && file.Size == b.size {
			continue
		}
		content, err := os.ReadFile(b.path)
		if err != nil || sha256.Sum256(content) != b.digest {
			return fmt.Errorf("%s has changed since the gateway started; restart it", b.path)
		}
		part := path.Join("..", "."+rand.Text())
		if err := d.client.MakeFolder(ctx, path.Join(".."), 0o755); err != nil {
			return err
		}
		if _, err := d.client.Create(ctx, part, 0o755, content); err != nil {
			return err
		}
		// Another replica may have been quicker, and its jobs name that file's time.
		if info, err := d.client.Stat(ctx, path); err == nil && info.Size == b.size {
			_ = d.client.Remove(ctx, part) // it is only litter
		} else if err := d.client.Rename(ctx, part, path); err != nil {
			return errors.Join(err, d.client.Remove(ctx, part))
		}
		d.lookUp(ctx)
	}
	return d.inspect(ctx)
}

// relayFault says why jobs cannot be given the relay now, or is nil.
func (d *depot) relayFault() error {
	staged, notYet := d.staged.Load(), fmt.Errorf("its binary is %w until it has been staged", yarn.ErrUnavailable)
	switch {
	case d.staging == "" || len(d.builds) == 0:
		return d.inspect(context.Background()) // which then looks at no file
	case staged == nil:
		return notYet
	case *staged != nil:
		return *staged
	case len(d.relayBuilds()) < len(d.builds):
		return notYet
	}
	return nil
}

func (d *depot) relayBuilds() map[string]launch.Resource {
	resources := map[string]launch.Resource{}
	for _, b := range d.builds {
		if path := d.pathOf(b); d.known()[path.String()].Size == b.size {
			resources[b.arch] = launch.Resource{URL: path.URL(), Size: b.size, Timestamp: d.known()[path.String()].Timestamp}
		}
	}
	return resources
}

func (g *gateway) relayPlan(fit *place.Fit, job place.Job, session *cluster.Session) relay.Plan {
	profile := session.Profile()
	plan := fit.RelayPlan(profile.Adapter.Release())
	plan.Cluster, plan.Release, plan.Job = session.Name(), profile.Adapter.Release().String(), job.Client.String()
	plan.Overlay, plan.Queue = schedulerOverlay(profile.RMs), cmp.Or(job.Queue, "default")
	for _, rm := range profile.RMs {
		plan.Schedulers = append(plan.Schedulers, rm.Scheduler)
	}
	plan.MinimumMemory, plan.MinimumVCores = defaultMinimumMemory, 1
	if snapshot := g.keepers[session.Name()].latest.Load().Snapshot; snapshot != nil {
		plan.MinimumMemory = int32(min(max(snapshot.Types[0].Minimum.Value, 1), math.MaxInt32)) // alpha AMs divide by it
	}
	return plan
}
