package recurring

import (
	"cmp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/api"
)

// Causes groups recurring jobs by a reason. Its zero value is ready for use.
type Causes struct{ byText map[string]*api.Cause }

// Add puts a job under a cause.
func (c *Causes) Add(cause, remedy string, job api.RecurringName) {
	if c.byText == nil {
		c.byText = map[string]*api.Cause{}
	}
	group := c.byText[cause]
	if group == nil {
		group = &api.Cause{Cause: cause, Remedy: remedy}
		c.byText[cause] = group
	}
	group.Runs += job.Runs
	group.Jobs = append(group.Jobs, job)
}

// List sorts the causes, and the jobs of each, with the most runs first. Owners are in the order of their jobs.
func (c *Causes) List() []api.Cause {
	list := make([]api.Cause, 0, len(c.byText))
	for _, group := range c.byText {
		slices.SortFunc(group.Jobs, func(a, b api.RecurringName) int {
			if a.Runs != b.Runs {
				return b.Runs - a.Runs
			}
			return strings.Compare(a.ID, b.ID)
		})
		group.Owners = nil
		named := map[string]bool{}
		for _, job := range group.Jobs {
			if !named[job.User] {
				named[job.User] = true
				group.Owners = append(group.Owners, job.User)
			}
		}
		list = append(list, *group)
	}
	slices.SortFunc(list, func(a, b api.Cause) int { return cmp.Or(b.Runs-a.Runs, strings.Compare(a.Cause, b.Cause)) })
	return list
}
