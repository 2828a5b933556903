package rmrest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// joinedWithin is how long the other clusters' answers wait for one that is slow.
	joinedWithin = 5 * time.Second
	// failoverWithin is how long a request is held while no cluster answers.
	failoverWithin = 10 * time.Second
	// sharedFor is how long all callers get the same counters.
	sharedFor = time.Second
	// staleFor is how long a cluster's last answer stands in for it.
	staleFor = 5 * time.Minute

	// pageCopies allows for a page, its tree, and the joined page. unknownPage is expected until one has been seen.
	pageCopies, unknownPage = 8, 1 << 20

	// These headers name the clusters whose part of an answer is not current, and those that have no part in it.
	staleHeader   = "Yarngate-Stale"
	missingHeader = "Yarngate-Missing"
)

// A view is a read that every cluster answers.
type view struct {
	form webdoc.Form
	// method is the call of the client protocol that it counts as, if there is one.
	method string
	// fromRPC makes one cluster's document, for when its RM's own cannot be had. It may be nil.
	fromRPC func(context.Context, *request, *cluster.Session) (any, error)
	// join returns the document that stands for all the parts, and may change them. If it is nil, the first counts.
	join func(r *request, parts []part) (*webdoc.Node, error)
	// forCluster returns the question as one cluster must be asked it. It may be nil.
	forCluster func(r *request, q question, cluster string) question
	// isShared marks a view that an RM shows to everyone alike, and that takes no parameters.
	isShared bool
}

// A part is one cluster's answer.
type part struct {
	cluster string
	page    *page
	stale   bool
	root    *webdoc.Node // once it has been read
}

func (v view) serve(r *request) error {
	parts, err := v.gather(r, r.question())
	if err != nil {
		return err
	}
	if len(parts) == 1 || v.join == nil {
		r.send(parts[0].page)
		return nil
	}
	joined, err := v.joined(r, parts)
	if err == nil {
		r.sendDocument(v.form, joined)
	}
	return err
}

func (r *request) sendDocument(form webdoc.Form, document *webdoc.Node) {
	r.send(&page{status: http.StatusOK, format: r.format, body: form.Write(r.format, document)})
}

func (v view) joined(r *request, parts []part) (_ *webdoc.Node, err error) {
	for i, p := range parts {
		if parts[i].root, err = v.form.Read(p.page.format, p.page.body); err != nil {
			return nil, fail(http.StatusBadGateway, "the answer of cluster %q cannot be read: %v", p.cluster, err)
		}
	}
	if len(parts) == 1 {
		return parts[0].root, nil
	}
	return v.join(r, parts)
}

// gather returns at least one part. A cluster's refusal counts only if no cluster has an answer, and is then the error.
func (v view) gather(r *request, q question) (parts []part, _ error) {
	err := r.pass(v.method, func() (err error) {
		if err := r.awaitRoom(pageCopies * r.rm.sizes.Expected(r.Pattern, unknownPage)); err != nil {
			return err
		}
		parts, err = v.answers(r, q)
		size := 0
		for _, p := range parts {
			size += len(p.page.body)
		}
		if err == nil {
			r.rm.sizes.Saw(r.Pattern, size)
		}
		return err
	})
	return parts, err
}

func (v view) answers(r *request, q question) (parts []part, _ error) {
	all, errs := v.askAll(r, q)
	var refusals []error
	var missing []string
	for i, p := range all {
		switch {
		case errs[i] != nil:
			refusals = append(refusals, errs[i])
			if isOutage(errs[i]) {
				missing = append(missing, p.cluster)
			}
		case p.page.status != http.StatusOK:
			refusals = append(refusals, relayed{p.page})
		default:
			parts = append(parts, p)
		}
	}
	if parts == nil {
		return nil, bestRefusal(refusals)
	}
	r.w.Header()[missingHeader] = missing
	r.w.Header().Del(staleHeader)
	for _, p := range parts {
		if p.stale {
			r.w.Header().Add(staleHeader, p.cluster)
		}
	}
	return parts, nil
}

// bestRefusal never says "not found" of what may be on a cluster that is away.
func bestRefusal(refusals []error) error {
	best := cluster.BestError(refusals)
	if away := slices.IndexFunc(refusals, isAway); away >= 0 && exceptionOf(best).status == http.StatusNotFound {
		return refusals[away]
	}
	return best
}

// isAway tells a cluster that does not answer from one whose rules cannot say what the caller may see.
func isAway(err error) bool { return yarn.IsRetriable(err) && !errors.Is(err, auth.ErrUndecided) }

func isOutage(err error) bool { return exceptionOf(err).status >= http.StatusInternalServerError }

// askAll lets last answers stand in only beside a cluster that is up, so that a monitor sees when none is.
func (v view) askAll(r *request, q question) ([]part, []error) {
	parts := make([]part, len(r.clusters))
	errs := make([]error, len(r.clusters))
	r.askEach(errs, failoverWithin, func(i int, c *cluster.Cluster) (err error) {
		parts[i], err = v.askOne(r, q, c)
		return err
	})
	if !slices.Contains(errs, nil) {
		return parts, errs
	}
	for i, c := range r.clusters {
		if !isAway(errs[i]) {
			continue
		}
		if last := r.rm.kept.get(v.key(q, c.Name), staleFor); last != nil {
			parts[i] = part{cluster: c.Name, page: last, stale: true}
			errs[i] = nil
		}
	}
	return parts, errs
}

// askEach asks all the clusters at once, and keeps their errors. While none answers it tries again, for some time, so
// that a failover only makes a request slow.
func (r *request) askEach(errs []error, holdFor time.Duration, ask func(int, *cluster.Cluster) error) {
	hold, cancel := context.WithTimeout(r.Context(), min(holdFor, r.rm.ClientRM.Config.Queue.Hold))
	defer cancel()
	backoff := wait.Backoff{First: 50 * time.Millisecond, Max: time.Second}
	for {
		var asking sync.WaitGroup
		for i, c := range r.clusters {
			asking.Go(func() {
				defer clientrm.RecoverPanic(r.rm.ClientRM.Log, r.Pattern, &errs[i])
				errs[i] = ask(i, c)
			})
		}
		asking.Wait()
		if slices.ContainsFunc(errs, func(err error) bool { return !yarn.IsRetriable(err) }) || !backoff.Wait(hold) {
			return
		}
	}
}

// sessionOf returns the RM of a cluster whose rules admit the caller.
func (r *request) sessionOf(c *cluster.Cluster) (*cluster.Session, error) {
	if _, err := c.Rules().Admit(r.Context(), r.user); err != nil {
		return nil, err
	}
	return c.AwaitResponsive(r.Context())
}

func (v view) key(q question, cluster string) string {
	if v.isShared {
		q.user = auth.User{}
	}
	return q.key(cluster)
}

func (v view) askOne(r *request, q question, c *cluster.Cluster) (part, error) {
	session, err := r.sessionOf(c)
	if err != nil {
		return part{cluster: c.Name}, err
	}
	if !v.isShared {
		return v.fetch(r.Context(), r, q, session)
	}
	key := v.key(q, c.Name)
	q.user = session.OwnUser()
	shared, err, _ := r.rm.kept.flights.Do(key, func() (any, error) {
		if young := r.rm.kept.get(key, sharedFor); young != nil {
			return part{cluster: c.Name, page: young}, nil
		}
		own := *r
		own.user = q.user
		return v.fetch(context.WithoutCancel(r.Context()), &own, q, session) // others may be waiting for it
	})
	return shared.(part), err
}

// fetch takes the RM's own page, or else its last one if its web server has only now failed, or else goes by RPC.
func (v view) fetch(ctx context.Context, r *request, q question, session *cluster.Session) (p part, err error) {
	ctx, cancel := session.UnlessStalled(ctx)
	defer cancel()
	p.cluster = session.Name()
	key := v.key(q, p.cluster)
	isJoined := len(r.clusters) > 1 || v.isShared
	within := aloneWithin
	if len(r.clusters) > 1 || v.isShared && len(r.rm.Members.All()) > 1 { // a joined read may be waiting for it
		within = joinedWithin
	}
	if v.forCluster != nil {
		q = v.forCluster(r, q, p.cluster)
	}
	p.page, err = q.ask(ctx, session, within)
	hasFailed := err != nil && !errors.Is(err, cluster.ErrNoPages)
	last := r.rm.kept.get(key, staleFor)
	switch {
	case err == nil && (p.page.isVerdict() || p.page.status == http.StatusNotFound && p.page.format != ""):
	case (hasFailed || err == nil && p.page.status >= http.StatusInternalServerError) && last != nil && !last.isMade:
		return part{cluster: p.cluster, page: last, stale: true}, nil
	case v.fromRPC != nil:
		p.page, err = v.pageFromRPC(ctx, r, q.format, session)
	case err == nil:
		p.page, err = p.page.asAnswer(fmt.Sprintf("cluster %q", p.cluster))
	case hasFailed:
		err = fmt.Errorf("cluster %q is %w: %s", p.cluster, yarn.ErrUnavailable, err.Error())
	}
	if err == nil && isJoined && p.page.status == http.StatusOK {
		r.rm.kept.put(key, p.page)
	}
	return p, err
}

func (v view) pageFromRPC(
	ctx context.Context, r *request, format webdoc.Format, session *cluster.Session,
) (*page, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	value, err := v.fromRPC(ctx, r, session)
	if err != nil {
		return nil, err
	}
	return pageOf(v.form, format, value)
}
