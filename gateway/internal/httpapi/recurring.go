package httpapi

import (
	"cmp"
	"context"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/forecast"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/jobname"
)

func (a *API) listRecurring(r *http.Request) (any, error) {
	query := r.URL.Query()
	limit, err := readLimit(query)
	if err != nil {
		return nil, err
	}
	after := query.Get("after")
	if after != "" {
		if err := recurring.CheckID(after); err != nil {
			return nil, badField("after", "%v", err)
		}
	}
	cluster := query.Get("cluster")
	if cluster != "" {
		if err := a.checkClusterName(r.Context(), cluster, http.StatusBadRequest); err != nil {
			return nil, err
		}
	}
	name := strings.ToLower(query.Get("name"))
	page := api.RecurringJobs{Jobs: []api.RecurringJob{}}
	// A run's own name finds its recurring job too.
	pattern := strings.ToLower(jobname.Pattern(query.Get("name")))
	err = a.Journal.EachRecurring(r.Context(), after, func(job *journal.Recurring) bool {
		own := strings.ToLower(job.Name)
		isNamed := strings.Contains(own, name) || own == pattern
		if !matches(query.Get("user"), job.User) || !isNamed || cluster != "" && job.Clusters[cluster] == nil {
			return true
		}
		if len(page.Jobs) == limit {
			page.Next = page.Jobs[limit-1].Job.ID
			return false
		}
		page.Jobs = append(page.Jobs, a.describeRecurring(job))
		return true
	})
	return page, err
}

func (a *API) showRecurring(r *http.Request) (any, error) {
	id := r.PathValue("id")
	if err := recurring.CheckID(id); err != nil {
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	job, err := a.Journal.Recurring(r.Context(), id)
	if job == nil {
		return nil, cmp.Or(err, refuse(http.StatusNotFound, "no recurring job has the id %s", id))
	}
	described := a.describeRecurring(job)
	for i := range described.Clusters {
		history := &described.Clusters[i]
		for _, run := range slices.Backward(job.Clusters[history.Cluster].Runs) {
			history.Runs = append(history.Runs, describeRun(run))
		}
	}
	return described, nil
}

func (a *API) describeRecurring(job *journal.Recurring) api.RecurringJob {
	now := time.Now()
	count := recurring.CountRuns(job, now)
	runs := count.Through + count.Bypassed
	days := min(max(now.Sub(job.FirstSeen).Hours()/24, 1), recurring.WindowDays)
	described := api.RecurringJob{
		Job:        recurring.Name(job, runs),
		FirstSeen:  job.FirstSeen,
		LastSeen:   job.LastSeen,
		RunsPerDay: math.Round(100*float64(runs)/days) / 100,
		Percentile: recurring.KeyOfJob(job).Percentile(),
		Needs:      a.describeNeeds(job.Needs),
		Clusters:   []api.History{},
	}
	for _, name := range slices.Sorted(maps.Keys(job.Clusters)) {
		described.Bypasses = described.Bypasses || recurring.Bypasses(job, name, now)
		described.Clusters = append(described.Clusters,
			api.History{Cluster: name, Figures: recurring.Sum(job.Clusters[name].Runs)})
	}
	return described
}

func (a *API) describeNeeds(needs *journal.Needs) *api.Needs {
	if needs == nil {
		return nil
	}
	outlined, err := a.Planner.Outlined(needs)
	if err != nil {
		return nil
	}
	facts := outlined.Facts()
	described := &api.Needs{
		Dialect:  dialects.Of(facts.Client).String(),
		Release:  needs.Release,
		AM:       map[string]api.Amount{},
		Bytes:    needs.Size,
		Label:    facts.Label,
		Services: needs.Services,
		Runtimes: needs.Runtimes,
		Relay:    needs.Relay,
		Parent:   needs.Parent,
	}
	for name, amount := range facts.AM {
		if amount.Value > 0 {
			described.AM[name] = api.Amount(amount.String())
		}
	}
	for _, resource := range facts.Launch.GetLocalResources() {
		url := resource.GetValue().GetResource()
		system := cmp.Or(url.GetScheme(), "default") + "://" + url.GetHost()
		if url.GetPort() > 0 {
			system += ":" + strconv.Itoa(int(url.GetPort()))
		}
		described.FileSystems = append(described.FileSystems, system)
	}
	for _, token := range needs.Tokens {
		described.Tokens = append(described.Tokens, token.Kind)
	}
	return described
}

func describeRun(run journal.JobRun) api.Run {
	return api.Run{
		ID:            run.Application,
		Submitted:     timeOf(run.Submitted),
		Outcome:       string(run.Outcome),
		Cause:         run.Cause,
		WaitSeconds:   float64(run.Wait) / 1000,
		RunSeconds:    float64(run.Time) / 1000,
		MemorySeconds: run.MemorySeconds,
		VCoreSeconds:  run.VCoreSeconds,
		Bypassed:      run.Bypassed,
	}
}

func (a *API) showStranded(r *http.Request) (any, error) {
	var whatIf api.WhatIf
	if err := readOptionalJSON(r, &whatIf); err != nil {
		return nil, err
	}
	for _, name := range whatIf.Without {
		if a.Members.Get(name) == nil {
			return nil, a.noSuchCluster(name, http.StatusNotFound)
		}
	}
	return forecast.Stranded(r.Context(), a.Planner, whatIf)
}

func (a *API) strandedNow(ctx context.Context, without ...string) *api.Stranded {
	return forecast.StrandedNow(ctx, a.Planner, without...)
}
