package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"

	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/yarn"
)

const relayFolder = "relay"

// pathOf names a build by its hash, so that a running job's next attempt still finds its own after an upgrade.
func (d *depot) pathOf(b build) files.Path {
	return files.Split(d.staging).Join(relayFolder, relayName+"-"+b.hash)
}

// inspect says why the relay cannot be staged. It runs as every job's user, so nobody but the operator may be able to replace it.
func (d *depot) inspect(ctx context.Context) error {
	if d.staging == "" || len(d.builds) == 0 {
		return nil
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
		content, err := b.read()
		if err != nil {
			return err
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

// stagingFault says why nodes cannot get the relay from the staging folder now, or is nil.
func (d *depot) stagingFault() error {
	staged, notYet := d.staged.Load(), fmt.Errorf("its binary is %w until it has been staged", yarn.ErrUnavailable)
	switch {
	case staged == nil:
		return notYet
	case *staged != nil:
		return *staged
	case len(d.relayBuilds()) < len(d.builds):
		return notYet
	}
	return nil
}

func (d *depot) relayBuilds() map[string]launchedit.Resource {
	resources := map[string]launchedit.Resource{}
	for _, b := range d.builds {
		if path := d.pathOf(b); d.known()[path.String()].Size == b.size {
			resources[b.arch] = launchedit.Resource{URL: path.URL(), Size: b.size, Timestamp: d.known()[path.String()].Timestamp}
		}
	}
	return resources
}
