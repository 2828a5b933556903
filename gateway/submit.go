package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const (
	// maxLabelBytes bounds a job's name, queue, type, label, ACLs and tags together, since the journal keeps them in memory.
	maxLabelBytes = 64 << 10
	tagOverhead   = 16 // what even an empty one takes there
	// storeOverhead is about what an RM saves beside a submission: its user and a few times.
	storeOverhead = 256
)

// submit checks a submission, and hands it to the queue.
func (g *gateway) submit(ctx context.Context, c *call) ([]byte, error) {
	request := queue.Request{User: c.user, Body: c.request, Client: c.client.Release()}
	given, job, err := readSubmission(&request)
	if err != nil {
		return nil, err
	}
	request.ID = yarn.IDOf(given.GetApplicationId())
	return nil, g.queue.Submit(ctx, &queue.Submission{
		Request: request, Job: job, Unmanaged: given.GetUnmanagedAm(), Dialect: c.dialect, Original: c.body, Until: c.until,
	})
}

func readSubmission(request *queue.Request) (*yarnpb.ApplicationSubmissionContext, place.Job, error) {
	decoded, err := yarn.Decode[yarnpb.SubmitApplicationRequest](request.Body)
	given := decoded.GetApplicationSubmissionContext()
	job := place.Job{
		User: request.User.Short(), Name: given.GetApplicationName(), Queue: given.GetQueue(),
		Type: given.GetApplicationType(), Tags: given.GetApplicationTags(),
		Launch: given.GetAmContainerSpec(), Client: request.Client, Accepted: !request.Accepted.IsZero(), LastEligible: request.Eligible,
	}
	job.Unauthenticated = !request.User.Authenticated
	job.Unmanaged = given.GetUnmanagedAm()
	for _, acl := range job.Launch.GetApplication_ACLs() {
		if acl.GetAccessType() == yarnpb.ApplicationAccessType_APPACCESS_VIEW_APP {
			job.ViewACL = strings.TrimRight(acl.GetAcl(), " ")
		} else {
			job.ModifyACL = strings.TrimRight(acl.GetAcl(), " ")
		}
	}
	if !given.GetUnmanagedAm() {
		anywhere := anyHostRequest(given)
		job.AM, job.OwnHosts = cluster.ResourcesOf(anywhere.GetCapability()), len(given.GetAmContainerResourceRequest()) > 1
		job.Label = strings.TrimSpace(cmp.Or(anywhere.GetNodeLabelExpression(), given.GetNodeLabelExpression()))
	}
	switch labels := len(job.Name+job.Queue+job.Type+job.Label+job.ViewACL+job.ModifyACL) + len(strings.Join(job.Tags, "")) + tagOverhead*len(job.Tags); {
	case err != nil:
	case given.GetApplicationId() == nil:
		err = errors.New("the submission has no application id; get one from getNewApplication")
	case given.GetAmContainerSpec() == nil:
		err = errors.New("the submission has no launch context for its AM")
	case !given.GetUnmanagedAm() && given.GetResource() == nil && len(given.GetAmContainerResourceRequest()) == 0:
		err = yarn.Throw(yarn.InvalidResourceRequestException, "Invalid resource request, no resources requested for the AM")
	case labels > maxLabelBytes:
		err = fmt.Errorf("the job's name, queue, type, label, ACLs and tags take %d bytes, over the limit of %d", labels, maxLabelBytes)
	}
	return given, job, err
}

// anyHostRequest is the request that an RM goes by: the one for any host, or else one of the plain size.
func anyHostRequest(given *yarnpb.ApplicationSubmissionContext) *yarnpb.ResourceRequest {
	for _, request := range given.GetAmContainerResourceRequest() {
		if request.GetResourceName() == yarn.AnyHost {
			return request
		}
	}
	return &yarnpb.ResourceRequest{
		Priority: &yarnpb.Priority{Priority: new(int32(0))}, ResourceName: new(yarn.AnyHost), Capability: given.GetResource(), NumContainers: new(int32(1)),
	}
}

// readStored translates a submission as its client sent it.
func (g *gateway) readStored(dialect hrpc.Dialect, body []byte) ([]byte, *schemas.Release, error) {
	if g.clients[dialect] == nil {
		return nil, nil, fmt.Errorf("its stored submission is in the unknown dialect %d", dialect)
	}
	_, request, client, err := g.clients[dialect]().ReadRequest(yarn.SubmitApplication, body)
	return request, client.Release(), err
}

// unfit says what a request needs that a cluster lacks. One that was never reached may yet have it all.
// So many bytes of the request as are spared will not be sent.
func unfit(c *cluster.Cluster, method string, request []byte, spared int) error {
	size, limit := len(request), c.MaxSubmission()
	if profile := c.Profile(); profile != nil {
		_, body, err := profile.Adapter.WriteRequest(method, request, &translators.CallInfo{})
		if err != nil {
			return profile.Explain(c.Name, err)
		}
		size, limit = len(body), profile.Store.MaxSubmission
	}
	if size += storeOverhead - spared; limit > 0 && int64(size) > limit {
		return fmt.Errorf("cluster %q can store at most %d bytes for a job, and this one needs %d", c.Name, limit, size)
	}
	return nil
}
