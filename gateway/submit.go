package gateway

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// maxLabelBytes bounds a job's name, queue, type and tags together, since the journal keeps them in memory.
const maxLabelBytes = 64 << 10

// A submission is a decoded submitApplication call.
type submission struct {
	id      yarn.AppID
	context *yarnpb.ApplicationSubmissionContext
	job     place.Job
}

func readSubmission(c *call) (*submission, error) {
	request, err := yarn.Decode[yarnpb.SubmitApplicationRequest](c.request)
	if err != nil {
		return nil, err
	}
	given := request.GetApplicationSubmissionContext()
	s := &submission{id: yarn.IDOf(given.GetApplicationId()), context: given, job: place.Job{
		User: c.user.Short(), Name: given.GetApplicationName(), Queue: given.GetQueue(),
		Type: given.GetApplicationType(), Tags: given.GetApplicationTags(),
	}}
	for _, variable := range given.GetAmContainerSpec().GetEnvironment() {
		if variable.GetKey() == place.ClusterVariable {
			s.job.Wish = variable.GetValue()
		}
	}
	labels := len(s.job.Name) + len(s.job.Queue) + len(s.job.Type) + len(strings.Join(s.job.Tags, ","))
	switch {
	case given.GetApplicationId() == nil:
		return nil, errors.New("the submission has no application id; get one from getNewApplication")
	case given.GetAmContainerSpec() == nil:
		return nil, errors.New("the submission has no launch context for its AM")
	case !given.GetUnmanagedAm() && given.GetResource() == nil && len(given.GetAmContainerResourceRequest()) == 0:
		return nil, throw(yarn.InvalidResourceRequestException, "Invalid resource request, no resources requested for the AM")
	case labels > maxLabelBytes:
		return nil, fmt.Errorf("the job's name, queue, type and tags take %d bytes, over the limit of %d", labels, maxLabelBytes)
	}
	return s, nil
}

// submit records the application's home, and only then sends it there. However often the call is run,
// here or by the client, the id goes to that one cluster.
func (g *gateway) submit(ctx context.Context, c *call) ([]byte, error) {
	s, err := readSubmission(c)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(c.request)
	app, err := g.journal.Get(ctx, s.id)
	if err != nil {
		return nil, err
	}
	first := false
	if app == nil {
		home, err := g.choose(ctx, c, s)
		if err != nil {
			return nil, err
		}
		app, err = g.journal.Update(ctx, s.id, func(a *journal.Application) bool {
			if first = a.Stage == ""; first {
				a.Stage, a.Cluster, a.Digest = journal.Sent, home, digest[:]
				a.User, a.Name, a.Queue, a.Type, a.Tags = s.job.User, s.job.Name, s.job.Queue, s.job.Type, s.job.Tags
				a.Last = journal.Status{State: yarnpb.YarnApplicationState_NEW, StartTime: time.Now().UnixMilli()}
			}
			return first
		})
		if err != nil {
			return nil, err
		}
	}
	if app.User != s.job.User || !bytes.Equal(app.Digest, digest[:]) {
		return nil, fmt.Errorf("%s was already used for another submission; get a new id", s.id)
	}
	if app.Stage != journal.Sent {
		return nil, nil
	}
	return nil, g.deliver(ctx, c, app, first)
}

func (g *gateway) choose(ctx context.Context, c *call, s *submission) (string, error) {
	reserved, err := g.reservationHome(ctx, c.user, s.context.GetReservationId(), s.job.Queue)
	if err != nil {
		return "", err
	}
	eligible, err := g.rules.Decide(&s.job, func(name string) error {
		if reserved != "" && name != reserved {
			return fmt.Errorf("cluster %q does not hold the job's reservation, which is on %q", name, reserved)
		}
		return g.unfit(ctx, g.byName[name], c.method, c.request)
	})
	if err != nil {
		return "", err
	}
	var down []error
	for _, name := range eligible {
		_, err := g.byName[name].Responsive(ctx)
		if err == nil {
			return name, nil
		}
		down = append(down, err)
	}
	return "", errors.Join(down...)
}

// unfit says what a request needs that a cluster's release lacks. One that was never reached may yet have it all.
func (g *gateway) unfit(ctx context.Context, c *cluster.Cluster, method string, request []byte) error {
	if c.Profile() == nil {
		_, _ = c.Session(ctx) // just after a start, this waits for the first answer
	}
	profile := c.Profile()
	if profile == nil {
		return nil
	}
	_, _, err := profile.Adapter.WriteRequest(method, request, nil)
	return profile.Explain(c.Name, err)
}

func (g *gateway) deliver(ctx context.Context, c *call, app *journal.Application, first bool) error {
	home := g.byName[app.Cluster]
	if home == nil {
		return fmt.Errorf("%s was sent to cluster %q, which is no longer configured", app.ID, app.Cluster)
	}
	session, err := home.Session(ctx)
	if err != nil {
		return err
	}
	present := false
	if !first { // a reply was lost, so ask before sending again
		_, err = session.Call(ctx, c.user, yarn.GetApplicationReport, reportRequest(app.ID), nil)
		if present = err == nil; !present && !notFound(err) {
			return err
		}
	}
	if !present {
		_, err = session.Call(ctx, c.user, c.method, c.request, &translators.Facts{User: app.User})
	}
	next := journal.Saved
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok && !first && strings.Contains(thrown.Message, "is already present") {
		err = nil
	} else if mayPass(err) {
		return err
	} else if err != nil {
		next = journal.Withdrawn
	}
	_, stored := g.journal.Update(ctx, app.ID, func(a *journal.Application) bool {
		sent := a.Stage == journal.Sent
		a.Stage = next
		return sent
	})
	if err == nil {
		g.log.Info("submitted", "application", app.ID.String(), "user", app.User, "cluster", app.Cluster, "dialect", c.dialect.String())
	}
	return errors.Join(slices.DeleteFunc([]error{err, stored}, func(e error) bool { return e == nil })...)
}
