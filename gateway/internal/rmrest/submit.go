package rmrest

import (
	"cmp"
	"math"
	"net/http"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// becomeSubmitter refuses a caller whose job no cluster would take. One who gives no name becomes the static user.
func (r *request) becomeSubmitter() (refusal error) {
	r.user.ByREST = true
	for _, c := range r.clusters {
		name, err := c.Rules().AdmitSubmitter(r.Context(), r.user)
		if err == nil && r.user.Anonymous {
			r.user.Name = name
		}
		if err == nil || yarn.IsRetriable(err) {
			return nil
		}
		refusal = cmp.Or(refusal, err)
	}
	return r.pass(yarn.SubmitApplication, func() error { return refusal }) // which audits it
}

func (r *request) newApplication() error {
	if err := r.becomeSubmitter(); err != nil {
		return err
	}
	var reply yarnpb.GetNewApplicationResponse
	if err := r.call(yarn.GetNewApplication, &yarnpb.GetNewApplicationRequest{}, &reply); err != nil {
		return err
	}
	return r.answer(http.StatusOK, webdoc.Form{Root: "NewApplication", Bare: true}, object{
		"application-id":              yarn.IDOf(reply.GetApplicationId()).String(),
		"maximum-resource-capability": resourceInfo(reply.GetMaximumCapability()),
	})
}

// resourceInfo has the form of the newest release, which lists memory and cores among the other types too.
func resourceInfo(resource *yarnpb.Resource) object {
	typed := func(name, units string, value int64) object {
		return object{
			"name": name, "units": units, "value": value, "resourceType": "COUNTABLE",
			"attributes": object{}, "minimumAllocation": 0, "maximumAllocation": int64(math.MaxInt64),
		}
	}
	types := []object{
		typed(yarn.Memory, "Mi", resource.GetMemory()),
		typed(yarn.VCores, "", int64(resource.GetVirtualCores())),
	}
	for _, each := range resource.GetResourceValueMap() {
		if each.GetKey() != yarn.Memory && each.GetKey() != yarn.VCores {
			types = append(types, typed(each.GetKey(), each.GetUnits(), each.GetValue()))
		}
	}
	return object{
		"memory":               resource.GetMemory(),
		"vCores":               resource.GetVirtualCores(),
		"resourceInformations": object{"resourceInformation": types},
	}
}

func (r *request) submit() error {
	if err := r.becomeSubmitter(); err != nil {
		return err
	}
	body, err := r.readBody(webdoc.Form{Root: "application-submission-context", Bare: true})
	if err != nil {
		return err
	}
	job := submissionOf(body)
	if *body.err != nil {
		return *body.err
	}
	if name := r.only(); name != "" {
		launch := job.GetAmContainerSpec()
		isChoice := func(variable *yarnpb.StringStringMap) bool { return variable.GetKey() == place.ClusterVariable }
		launch.Environment = append(slices.DeleteFunc(launch.Environment, isChoice),
			&yarnpb.StringStringMap{Key: new(place.ClusterVariable), Value: &name})
	}
	err = r.call(yarn.SubmitApplication, &yarnpb.SubmitApplicationRequest{ApplicationSubmissionContext: job}, nil)
	if err != nil {
		return asBadRequest(err)
	}
	r.w.Header().Set("Location", r.ownURL()+"/"+yarn.IDOf(job.GetApplicationId()).String())
	r.w.WriteHeader(http.StatusAccepted)
	return nil
}
