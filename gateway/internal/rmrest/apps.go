package rmrest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// listBeginsWithin is longer than other answers may take, since an RM makes a whole list before it sends any.
	listBeginsWithin = 15 * time.Second
	// silentFor is how long an RM, or the client, may hold up a list that has begun.
	silentFor = 30 * time.Second
	// A list that is streamed takes some buffers, and for its ids about a sixth of its size.
	streamBuffers, idsShare = 1 << 20, 6
)

// An appList streams the clusters' lists into one, and holds no more of them than their ids.
type appList struct {
	r             *request
	filter        *yarnpb.GetApplicationsRequest
	finalStatuses []yarnpb.FinalApplicationStatus
	listing       *clientrm.Listing
	form          webdoc.List

	mu     sync.Mutex
	out    webdoc.ListWriter
	listed map[yarn.AppID]bool
	err    error // the client's, or errFull
}

var errFull = errors.New("the list has reached its limit")

func (r *request) apps() error { return r.pass(yarn.GetApplications, r.listApps) }

func (r *request) listApps() error {
	if err := r.awaitRoom(streamBuffers + r.rm.ClientRM.Queue.ListedBytes()/idsShare); err != nil {
		return err
	}
	l, err := r.newAppList()
	if err != nil {
		return r.inRMsWords(err)
	}
	sources := make([]source, len(r.clusters))
	errs := make([]error, len(r.clusters))
	r.askEach(errs, r.patience(), func(i int, c *cluster.Cluster) (err error) {
		sources[i], err = l.open(c)
		return err
	})
	defer func() {
		for _, s := range sources {
			if s.body != nil {
				_ = s.body.Close()
			}
		}
	}()
	if err := l.standInForFailed(errs); err != nil {
		return err
	}
	l.write(sources)
	return nil
}

// patience is short for clusters that have been silent for a while, since the records can answer for them.
func (r *request) patience() (longest time.Duration) {
	for _, c := range r.clusters {
		longest = max(longest, joinedWithin-time.Since(c.Answered()))
	}
	return longest
}

func (r *request) newAppList() (l *appList, err error) {
	l = &appList{r: r, form: r.appListForm(), listed: map[yarn.AppID]bool{}}
	if l.filter, err = r.readFilter(); err != nil {
		return nil, err
	}
	l.finalStatuses, err = enums[yarnpb.FinalApplicationStatus](
		r.single("finalStatus"), "finalStatus", "APP_", yarnpb.FinalApplicationStatus_value)
	forRPC := proto.CloneOf(l.filter)
	if l.finalStatuses != nil { // RPC cannot filter by that, so the limit is applied here
		forRPC.Limit = nil
	}
	l.listing = r.rm.ClientRM.NewListing(r.Context(), merge.Filter{GetApplicationsRequest: forRPC, User: r.user})
	return l, err
}

func (r *request) appListForm() webdoc.List {
	return webdoc.List{Format: r.format, Root: "apps", Item: "app"}
}

// standInForFailed fails if every cluster has refused the request, or one has found fault with it. A cluster that only
// lacks the filter's queue has no jobs in it.
func (l *appList) standInForFailed(errs []error) error {
	r := l.r
	mayAnswer := func(err error) bool { return err == nil || isAway(err) }
	if !slices.ContainsFunc(errs, mayAnswer) {
		return errs[0]
	}
	if queues := l.filter.GetQueues(); len(queues) == 1 && r.rm.ClientRM.LacksQueue(r.Context(), r.user, queues[0]) {
		return fail(http.StatusBadRequest, "Unknown queue: %.100s", queues[0])
	}
	for i, err := range errs {
		refusal, refused := errors.AsType[relayed](err)
		if refused && !bytes.Contains(refusal.body, []byte("Unknown queue")) {
			return err
		}
		if err == nil || refused || auth.IsRefusal(err) {
			continue
		}
		r.w.Header().Add(staleHeader, r.clusters[i].Name)
		if err := l.listing.StandIn(r.Context(), r.clusters[i].Name); err != nil {
			return err
		}
	}
	return nil
}

// write breaks the connection if an RM's list breaks off, since the status has been sent by then.
func (l *appList) write(sources []source) {
	r := l.r
	body := &answerWriter{r: r, status: http.StatusOK, format: r.format}
	buffered := bufio.NewWriterSize(endsFirst{l, body}, largeAnswer)
	l.out = webdoc.ListWriter{List: l.form, To: buffered}
	errs := make([]error, len(sources))
	var copying sync.WaitGroup
	for i, s := range sources {
		copying.Go(func() {
			defer clientrm.RecoverPanic(r.rm.ClientRM.Log, "a list of applications", &errs[i])
			errs[i] = l.copyFrom(s)
		})
	}
	copying.Wait()
	err := errors.Join(append(errs, l.addReports(l.listing.FromRecords(r.Context(), r.only())))...)
	if err != nil && r.Context().Err() == nil {
		r.rm.ClientRM.Log.Warn("a list of applications broke off", "cause", err)
	}
	if err != nil || l.out.End(emptyList(sources)) != nil || buffered.Flush() != nil || body.Close() != nil {
		panic(http.ErrAbortHandler)
	}
}

// endsFirst passes a part of a list on once the ends in it are recorded.
type endsFirst struct {
	list *appList
	to   io.Writer
}

func (w endsFirst) Write(part []byte) (int, error) {
	w.list.listing.RecordEnds(w.list.r.Context())
	return w.to.Write(part)
}

// emptyList is what the first RM says of no applications. From RPC it is a list with nothing in it.
func emptyList(sources []source) string {
	switch first := sources[0]; {
	case first.body == nil:
		return `{"app":[]}`
	case first.session.Profile().Adapter.Release().Predates("3.0"):
		return "null"
	}
	return "{}"
}

func (l *appList) copyFrom(s source) error {
	if s.body == nil {
		return l.addEncoded(s.reports)
	}
	byQueue := l.queueFilter(s.session.Name())
	var itemErr error
	err := l.form.Scan(s.body, func(item []byte) bool {
		var app shownApp
		if app, itemErr = sight(l.form, item); itemErr != nil {
			return false
		}
		amendment := l.listing.Amend(l.r.Context(), s.session, app.Sighting)
		if amendment.Accepted {
			app.State = yarnpb.YarnApplicationState_ACCEPTED
		}
		if amendment.Overruled || !l.matches(app) {
			return true
		}
		if byQueue.MapsQueues() && !byQueue.Model.IsIn(byQueue.GetQueues()[0], app.Queue(), amendment.Queue) {
			return true
		}
		return l.add(app.ID, app.amended(amendment))
	})
	if err = cmp.Or(err, itemErr); err != nil {
		return fmt.Errorf("cluster %q: %w", s.session.Name(), err)
	}
	return nil
}

// matches applies the filters that an RM's list may go beyond.
func (l *appList) matches(app shownApp) bool {
	hasName := l.filter.Name == nil || app.decoded().Get("name") == l.filter.GetName()
	return hasName && merge.Filter{GetApplicationsRequest: l.filter}.MatchesState(app.State)
}

func (l *appList) addEncoded(reports [][]byte) (unreadable error) {
	err := l.addReports(func(yield func(*yarnpb.ApplicationReport) bool) {
		for _, encoded := range reports {
			var report *yarnpb.ApplicationReport
			report, unreadable = yarn.Decode[yarnpb.ApplicationReport](encoded)
			if unreadable != nil || !yield(report) {
				return
			}
		}
	})
	return cmp.Or(err, unreadable)
}

func (l *appList) addReports(reports iter.Seq[*yarnpb.ApplicationReport]) error {
	for report := range reports {
		if l.finalStatuses != nil && !slices.Contains(l.finalStatuses, report.GetFinalApplicationStatus()) {
			continue
		}
		item, err := appForm.From(appInfoOf(report))
		if err != nil || !l.add(yarn.IDOf(report.GetApplicationId()), l.form.Encode(item)) {
			return err
		}
	}
	return nil
}

// add writes an item unless its application is listed already, and tells whether more are wanted.
func (l *appList) add(id yarn.AppID, item []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil && !l.listed[id] {
		l.listed[id] = true
		l.err = l.out.Add(item)
	}
	if l.err == nil && int64(l.out.Count) >= cmp.Or(l.filter.GetLimit(), math.MaxInt64) {
		l.err = errFull
	}
	return l.err == nil
}
