package rmrest

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A source is one cluster's list: an RM's answer that is yet to be read, or else what RPC gave.
type source struct {
	session *cluster.Session
	body    io.ReadCloser
	reports [][]byte
}

func (l *appList) open(c *cluster.Cluster) (s source, err error) {
	if s.session, err = l.r.sessionOf(c); err != nil {
		return s, err
	}
	// An RM before 2.4 ignores most filters.
	q := l.questionFor(c)
	if s.session.Profile().Adapter.Release().ReportsTags() || len(q.query) == 0 {
		if s.body, err = l.openPage(s.session, q); s.body != nil || err != nil {
			return s, err
		}
	}
	if err := l.r.awaitRoomForList(); err != nil {
		return s, err
	}
	ctx, cancel := s.session.UnlessStalled(l.r.Context())
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	s.reports, err = l.listing.FromRPC(ctx, s.session)
	return s, err
}

// queueFilter is the list's filter, with what its queue means on one cluster.
func (l *appList) queueFilter(cluster string) merge.Filter {
	return merge.Filter{GetApplicationsRequest: l.filter, Model: l.r.rm.Members.Get(cluster).Queues().Model}
}

func (l *appList) questionFor(c *cluster.Cluster) question {
	q := l.r.question()
	byQueue := l.queueFilter(c.Name)
	if queue := q.query.Get("queue"); byQueue.Model.MapsBelow(queue) { // those jobs may be anywhere
		q.query.Del("queue")
	} else if queue != "" {
		q.query.Set("queue", byQueue.Model.Spell(queue))
	}
	if byQueue.MapsQueues() { // the RM would count the jobs of the queue's other names
		q.query.Del("limit")
	}
	// An acknowledged job reads as ACCEPTED from the start, so the states before that are asked for with it.
	if slices.Contains(l.filter.GetApplicationStates(), yarnpb.YarnApplicationState_ACCEPTED) {
		q.query["states"] = append(slices.Clip(q.query["states"]), "NEW,NEW_SAVING,SUBMITTED")
		q.query.Del("limit")
	}
	if l.filter.Name != nil { // an older RM ignores it, and would count jobs that are then dropped
		q.query.Del("limit")
	}
	return q
}

// openPage returns the body of the RM's list. With neither a body nor an error, the list must be asked for by RPC.
func (l *appList) openPage(session *cluster.Session, q question) (io.ReadCloser, error) {
	within := aloneWithin
	if len(l.r.clusters) > 1 {
		within = listBeginsWithin
	}
	// A stall counts only until the list begins. Sending a long one is just what may make an RM pause.
	ctx, cancel := context.WithCancel(l.r.Context())
	unstalled, release := session.UnlessStalled(ctx)
	defer release()
	defer context.AfterFunc(unstalled, cancel)()
	overdue := time.AfterFunc(within, cancel)
	response, err := q.open(ctx, session)
	if err != nil {
		overdue.Stop()
		return nil, nil //nolint:nilerr // RPC may answer
	}
	response.Body = &watchedBody{response.Body, overdue, cancel}
	if response.StatusCode == http.StatusOK && webdoc.FormatOf(response.Header.Get("Content-Type")) == q.format {
		overdue.Stop()
		return response.Body, nil
	}
	if own, err := readPage(response); err == nil && own.isVerdict() && own.status == http.StatusBadRequest {
		return nil, relayed{own}
	}
	return nil, nil
}

// A watchedBody is given up when a read takes too long.
type watchedBody struct {
	io.ReadCloser
	overdue *time.Timer
	cancel  context.CancelFunc
}

func (b *watchedBody) Read(into []byte) (int, error) {
	b.overdue.Reset(silentFor)
	defer b.overdue.Stop()
	return b.ReadCloser.Read(into)
}

func (b *watchedBody) Close() error {
	b.overdue.Stop()
	defer b.cancel()
	return b.ReadCloser.Close()
}
