package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const (
	// maxLabelBytes bounds a job's name, queue, type and tags together, since the journal keeps them in memory.
	maxLabelBytes = 64 << 10
	tagOverhead   = 16 // what even an empty one takes there
	// storeOverhead is about what an RM saves beside a submission: its user and a few times.
	storeOverhead = 256
)

// submit checks a submission, and hands it to the queue.
func (g *gateway) submit(ctx context.Context, c *call) ([]byte, error) {
	given, job, err := readSubmission(c.user, c.request)
	if err != nil {
		return nil, err
	}
	return nil, g.queue.Submit(ctx, &queue.Submission{
		ID: yarn.IDOf(given.GetApplicationId()), Job: job, Unmanaged: given.GetUnmanagedAm(), AM: sizeOf(amResources(given)),
		User: c.user, Dialect: c.dialect, Body: c.body, Request: c.request, Until: c.until,
	})
}

func readSubmission(user cluster.User, request []byte) (*yarnpb.ApplicationSubmissionContext, place.Job, error) {
	decoded, err := yarn.Decode[yarnpb.SubmitApplicationRequest](request)
	given := decoded.GetApplicationSubmissionContext()
	job := place.Job{
		User: user.Short(), Name: given.GetApplicationName(), Queue: given.GetQueue(),
		Type: given.GetApplicationType(), Tags: given.GetApplicationTags(),
	}
	for _, variable := range given.GetAmContainerSpec().GetEnvironment() {
		if variable.GetKey() == place.ClusterVariable {
			job.Wish = variable.GetValue()
		}
	}
	switch labels := len(job.Name) + len(job.Queue) + len(job.Type) + len(strings.Join(job.Tags, "")) + tagOverhead*len(job.Tags); {
	case err != nil:
	case given.GetApplicationId() == nil:
		err = errors.New("the submission has no application id; get one from getNewApplication")
	case given.GetAmContainerSpec() == nil:
		err = errors.New("the submission has no launch context for its AM")
	case !given.GetUnmanagedAm() && given.GetResource() == nil && len(given.GetAmContainerResourceRequest()) == 0:
		err = throw(yarn.InvalidResourceRequestException, "Invalid resource request, no resources requested for the AM")
	case labels > maxLabelBytes:
		err = fmt.Errorf("the job's name, queue, type and tags take %d bytes, over the limit of %d", labels, maxLabelBytes)
	}
	return given, job, err
}

// readStored translates a submission as its client sent it.
func (g *gateway) readStored(dialect hrpc.Dialect, body []byte) ([]byte, error) {
	client := g.clients[dialect]
	if client == nil {
		return nil, fmt.Errorf("its stored submission is in the unknown dialect %d", dialect)
	}
	_, request, _, err := client.ReadRequest(yarn.SubmitApplication, body)
	return request, err
}

// place lists the clusters that may run a submission, best first, whether or not they are up.
func (g *gateway) place(ctx context.Context, user cluster.User, request []byte) ([]string, error) {
	given, job, err := readSubmission(user, request)
	if err != nil {
		return nil, err
	}
	var reserved []string
	if id := given.GetReservationId(); id != nil {
		if reserved, err = g.reservationHomes(ctx, user, id, job.Queue); err != nil {
			return nil, err
		}
	}
	bySize := false
	eligible, err := g.rules.Decide(&job, func(name string) error {
		if len(reserved) > 0 && !slices.Contains(reserved, name) {
			return fmt.Errorf("cluster %q does not hold the job's reservation", name)
		}
		if err := unfit(ctx, g.byName[name], yarn.SubmitApplication, request); err != nil {
			return err
		}
		err := g.tooLarge(ctx, name, cache.Ask{Queue: job.Queue, AM: true, Resources: amResources(given)})
		bySize = bySize || err != nil
		return err
	})
	if err != nil && bySize {
		return nil, throw(yarn.InvalidResourceRequestException, "Invalid resource request. yarngate: %v", err)
	}
	return eligible, err
}

// amResources is the size that an RM goes by: that of the request for any host, or else the plain one.
func amResources(given *yarnpb.ApplicationSubmissionContext) cache.Resources {
	if given.GetUnmanagedAm() {
		return nil
	}
	size := given.GetResource()
	for _, request := range given.GetAmContainerResourceRequest() {
		if request.GetResourceName() == yarn.AnyHost {
			size = request.GetCapability()
		}
	}
	return cluster.ResourcesOf(size)
}

func sizeOf(resources cache.Resources) journal.Size {
	size := journal.Size{Memory: resources[yarn.Memory].Value, VCores: resources[yarn.VCores].Value}
	maps.DeleteFunc(resources, func(name string, _ cache.Quantity) bool { return name == yarn.Memory || name == yarn.VCores })
	if len(resources) > 0 {
		others, _ := json.Marshal(resources) // nothing in it can fail
		size.Others = string(others)
	}
	return size
}

// aboveNodes says why an AM must wait for a larger node on a cluster, or is empty.
func (g *gateway) aboveNodes(name string, size journal.Size) string {
	snapshot := g.keepers[name].latest.Load().Snapshot
	if snapshot == nil {
		return ""
	}
	return snapshot.AboveNodes(func(resource string) cache.Quantity {
		switch resource {
		case yarn.Memory:
			return cache.Quantity{Value: size.Memory}
		case yarn.VCores:
			return cache.Quantity{Value: size.VCores}
		}
		var others cache.Resources
		_ = json.Unmarshal([]byte(size.Others), &others) // empty if there are none
		return others[resource]
	})
}

// unfit says what a request needs that a cluster lacks. One that was never reached may yet have it all.
func unfit(ctx context.Context, c *cluster.Cluster, method string, request []byte) error {
	size, limit := len(request), c.MaxSubmission()
	if profile := c.AwaitProfile(ctx); profile != nil {
		_, body, err := profile.Adapter.WriteRequest(method, request, &translators.Facts{})
		if err != nil {
			return profile.Explain(c.Name, err)
		}
		size, limit = len(body), profile.Store.MaxSubmission
	}
	if limit > 0 && int64(size+storeOverhead) > limit {
		return fmt.Errorf("cluster %q can store at most %d bytes for a job, and this one needs %d", c.Name, limit, size+storeOverhead)
	}
	return nil
}
