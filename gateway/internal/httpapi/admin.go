package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

func (a *API) handleReload(r *http.Request) (any, error) {
	var request api.Reload
	if err := readOptionalJSON(r, &request); err != nil {
		return nil, err
	}
	next, err := a.Reload(context.WithoutCancel(r.Context()), request.Force)
	if err != nil {
		return nil, refuse(http.StatusConflict, "nothing was changed: %v", err)
	}
	status := next.describeStatus(r)
	status.Stranded = next.strandedNow(r.Context())
	return status, nil
}

func (a *API) handleBackup(r *http.Request) (any, error) {
	if journal.IsDatabase(a.Config.State) {
		return nil, refuse(http.StatusConflict,
			"the state is a database, which `yarngate state backup` reads by itself")
	}
	path := filepath.Join(a.Config.State, time.Now().UTC().Format("backup-20060102-150405.000.db"))
	counts, err := a.Journal.Backup(r.Context(), path)
	return api.Backup{Path: path, Applications: counts.Applications, Queued: counts.Queued}, err
}

func (a *API) cancelJob(r *http.Request) (any, error) {
	record, err := a.findJob(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if record.Stage == journal.Saved {
		return nil, refuse(http.StatusConflict,
			"%s has left the queue for cluster %q; kill it with `yarn application -kill`", record.ID, record.Cluster)
	}
	killed, err := a.Queue.Kill(r.Context(), record.ID, "an operator")
	return a.describeJob(r, cmp.Or(killed, record)), err
}

func (a *API) releaseJobs(r *http.Request) (any, error) {
	var release api.Release
	if err := readJSON(r, &release); err != nil {
		return nil, err
	}
	if release.All == (len(release.IDs) > 0) {
		return nil, refuse(http.StatusBadRequest, "give either ids, or all")
	}
	var ids []yarn.AppID
	for _, text := range release.IDs {
		record, err := a.findJob(r, text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, record.ID)
	}
	released, err := a.Queue.Release(r.Context(), ids)
	return api.Released{Released: released}, err
}
