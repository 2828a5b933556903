package staging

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
func (a *Area) pathOf(b build) files.Path {
	return files.Split(a.folder).Join(relayFolder, relayName+"-"+b.hash)
}

// checkOwnership fails if anyone but the gateway's user could replace the relay, which runs as every job's user.
func (a *Area) checkOwnership(ctx context.Context) error {
	if len(a.builds) == 0 {
		return nil
	}
	paths := []files.Path{files.Split(a.folder), files.Split(a.folder).Join(relayFolder)}
	for _, b := range a.builds {
		paths = append(paths, a.pathOf(b))
	}
	for _, path := range paths {
		info, err := a.client.Stat(ctx, path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if !a.client.Owns(path, info) {
			return fmt.Errorf("%s has the owner %s and the mode %s; only the gateway's user may be able to change it",
				path, info.Owner, info.Mode)
		}
	}
	return nil
}

// stageRelay uploads the builds that are missing.
func (a *Area) stageRelay(ctx context.Context) error {
	if err := a.checkOwnership(ctx); err != nil {
		return err
	}
	for _, b := range a.builds {
		if file := a.Files()[a.pathOf(b).String()]; file.Err == nil && file.Size == b.size {
			continue
		}
		if err := a.upload(ctx, b); err != nil {
			return err
		}
		a.Refresh(ctx)
	}
	return a.checkOwnership(ctx)
}

// upload writes under another name first, so that the build appears whole or not at all.
func (a *Area) upload(ctx context.Context, b build) error {
	content, err := b.read()
	if err != nil {
		return err
	}
	path := a.pathOf(b)
	if err := a.client.MakeFolder(ctx, path.Join(".."), 0o755); err != nil {
		return err
	}
	part := path.Join("..", "."+rand.Text())
	if _, err := a.client.Create(ctx, part, 0o755, content); err != nil {
		return err
	}
	// Another replica may have been quicker. Its file must stay, since its jobs name that file's time.
	if info, err := a.client.Stat(ctx, path); err == nil && info.Size == b.size {
		_ = a.client.Remove(ctx, part) // a leftover does no harm
		return nil
	}
	if err := a.client.Rename(ctx, part, path); err != nil {
		return errors.Join(err, a.client.Remove(ctx, part))
	}
	return nil
}

// RelayErr says why nodes cannot get the relay from the staging folder now, or is nil.
func (a *Area) RelayErr() error {
	staged := a.stageErr.Load()
	if staged != nil && *staged != nil {
		return *staged
	}
	if staged == nil || len(a.RelayBuilds()) < len(a.builds) {
		return fmt.Errorf("its binary is %w until it has been staged", yarn.ErrUnavailable)
	}
	return nil
}

// RelayBuilds returns the builds that are in the staging folder, by processor.
func (a *Area) RelayBuilds() map[string]launchedit.Resource {
	resources := map[string]launchedit.Resource{}
	for _, b := range a.builds {
		path := a.pathOf(b)
		if file := a.Files()[path.String()]; file.Size == b.size {
			resources[b.arch] = launchedit.Resource{URL: path.URL(), Size: b.size, Timestamp: file.Timestamp}
		}
	}
	return resources
}
