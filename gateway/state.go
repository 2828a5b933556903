package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
)

func (o Options) stateSettings() (*config.Config, error) {
	flags := o.flags()
	flags.StateOnly = true
	return config.Load(flags)
}

func adminToken(ctx context.Context, settings *config.Config) (string, error) {
	if settings.AdminToken != "" {
		return settings.AdminToken, nil
	}
	token, err := journal.AdminToken(ctx, settings.State)
	if err != nil {
		return "", fmt.Errorf("reading the admin token: %w", err)
	}
	return token, nil
}

// Backup writes a copy of the state to a new file, whether or not a gateway is running on it.
// The jobs that are queued in the copy are marked as possibly sent.
func Backup(ctx context.Context, options Options, path string) (*api.Backup, error) {
	settings, err := options.stateSettings()
	if err != nil {
		return nil, err
	}
	counts, err := journal.Backup(ctx, settings.State, path)
	if !errors.Is(err, journal.ErrInUse) {
		return &api.Backup{Path: path, Applications: counts.Applications, Queued: counts.Queued}, err
	}
	client, err := Client(ctx, options, true)
	if err != nil {
		return nil, err
	}
	backup, err := client.Backup(ctx)
	if err != nil {
		return nil, fmt.Errorf("a gateway is using the state, and could not be asked for the copy: %w", err)
	}
	made := filepath.Join(settings.State, filepath.Base(backup.Path))
	if err := moveFile(made, path); err != nil {
		return nil, fmt.Errorf("the copy is left in %s: %w", made, err)
	}
	backup.Path = path
	return backup, nil
}

// moveFile works across file systems, and overwrites nothing.
func moveFile(from, to string) error {
	if os.Link(from, to) == nil {
		return os.Remove(from)
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err = errors.Join(err, target.Sync(), target.Close()); err != nil {
		return errors.Join(err, os.Remove(to))
	}
	return os.Remove(from)
}

// Restore loads a backup into a folder or a database that holds no state yet.
func Restore(ctx context.Context, options Options, path string) (*api.Backup, error) {
	settings, err := options.stateSettings()
	if err != nil {
		return nil, err
	}
	counts, err := journal.Restore(ctx, settings.State, path)
	return &api.Backup{Path: path, Applications: counts.Applications, Queued: counts.Queued}, err
}
