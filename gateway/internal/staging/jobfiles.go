package staging

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// jobsFolder has jobs' own files. Any user may add one, and nobody else may list, read or remove it.
const (
	jobsFolder = "jobs"
	jobsMode   = fs.ModeSticky | 0o733
)

// MoveToFile takes a variable out of a launch context, into a file that only the job's user can read.
func (a *Area) MoveToFile(
	ctx context.Context, id yarn.AppID, user string, am *yarnpb.ContainerLaunchContext, variable config.LargeVariable,
) error {
	link := "yarngate-" + variable.Name
	if launchedit.HasResource(am, link) {
		return fmt.Errorf("the job has a local resource called %s", link)
	}
	folder := files.Split(a.folder).Join(jobsFolder)
	if err := a.client.MakeFolder(ctx, folder, jobsMode); err != nil {
		return err
	}
	asUser := a.client
	asUser.User = user
	asUser.ForOther = true
	// The name cannot be guessed, so no other user can have made the file first.
	path := folder.Join(id.String() + "." + variable.Name + "." + rand.Text())
	text := launchedit.Unescape(launchedit.Environment(am)[variable.Name])
	info, err := asUser.Create(ctx, path, 0o600, []byte(text))
	if err != nil {
		return err
	}
	file := launchedit.Resource{Name: link, URL: path.URL(), Size: info.Size, Timestamp: info.Timestamp, Private: true}
	file.AddTo(am)
	launchedit.Unset(am, variable.Name)
	launchedit.Set(am, variable.PathIn, "$PWD/"+link)
	return nil
}

func (a *Area) removeEnded(ctx context.Context, log *slog.Logger, hasEnded func(context.Context, yarn.AppID) bool) {
	folder := files.Split(a.folder).Join(jobsFolder)
	names, _ := a.client.List(ctx, folder) // the next round tries again
	for _, name := range names {
		prefix, _, _ := strings.Cut(name, ".")
		if id, err := yarn.ParseID(prefix); err != nil || !hasEnded(ctx, id) {
			continue
		}
		err := a.client.Remove(ctx, folder.Join(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil {
			log.Warn("cannot remove an ended job's file", "cause", err)
		}
	}
}
