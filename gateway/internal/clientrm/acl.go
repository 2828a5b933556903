package clientrm

import (
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

// These are an RM's rules for an application, for when no RM can be asked. A cluster's own admins, and those of its
// queues, are not known here.

func (s *Service) mayControl(user auth.User, record *journal.Application) bool {
	return s.allowed(user.Short(), record, record.ModifyACL)
}

// MayView tells whether a user may see a job's details.
func (s *Service) MayView(user auth.User, record *journal.Application) bool {
	return s.allowed(user.Short(), record, record.ViewACL)
}

// mayList is stricter than most RMs, since one may hide others' jobs from its lists, and it may not be there to ask.
func (s *Service) mayList(user auth.User, record *journal.Application) bool {
	return !s.Config.Kerberos.Required() || s.MayView(user, record)
}

func (s *Service) allowed(user string, record *journal.Application, acl string) bool {
	if user == record.User || slices.Contains(s.Config.Admins, user) {
		return true
	}
	return acl != "" && auth.ParseACL(acl).Allows(user, &s.Config.Kerberos.Policy.Groups)
}

func denied(user auth.User, verb string, record *journal.Application) error {
	return fmt.Errorf("%w: user %s cannot %s %s: until a cluster has it, only its owner, its ACL and "+
		"the gateway's admins can", yarn.ErrDenied, user.Short(), verb, record.ID)
}
