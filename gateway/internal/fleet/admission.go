package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/schemas"
)

// An Admission is what all the clusters' rules make of one client. It is never changed, only prolonged.
type Admission struct {
	// User has the name that the first cluster to admit the client gives it.
	User auth.User
	// Refusal is set if every cluster refuses the client, or none can tell who it is.
	Refusal error
	// Scope is equal for two clients only if every cluster takes them alike, under the same rules.
	Scope string

	set     *Set
	version int64
	expires atomic.Int64 // in nanoseconds since epoch
}

// fullAdmissionLasts is for a client that every cluster admits, unless their rules change. Only a change of its groups
// or of a host's address could then shut it out, and an RM does not look at those again while a connection lasts.
const fullAdmissionLasts = 10*time.Second - auth.AdmissionLasts

var epoch = time.Now()

// Admit judges a client, whose name is as it gave it. earlier is that client's last admission, or nil.
func (s *Set) Admit(ctx context.Context, client auth.User, earlier *Admission) *Admission {
	now := int64(time.Since(epoch))
	version := s.rulesVersion()
	isAlike := earlier != nil && earlier.set == s && earlier.version == version
	if isAlike && now < earlier.expires.Load() {
		return earlier
	}
	verdicts := make([]byte, 0, 64)
	var first string
	var refusal, undecided error
	for _, m := range s.members {
		name, err := m.Rules().Admit(ctx, client)
		switch {
		case err == nil:
			first = cmp.Or(first, name)
			verdicts = append(verdicts, '+')
		case errors.Is(err, auth.ErrUndecided):
			undecided = cmp.Or(undecided, err)
			verdicts = append(verdicts, '?')
		default:
			refusal = cmp.Or(refusal, err)
			verdicts = append(verdicts, '-')
		}
	}
	lasts := auth.AdmissionLasts
	if refusal == nil && undecided == nil {
		lasts = fullAdmissionLasts
	}
	if isAlike && first != "" && first == earlier.User.Short() && strings.HasSuffix(earlier.Scope, string(verdicts)) {
		earlier.expires.Store(now + int64(lasts))
		return earlier
	}
	a := &Admission{User: client, set: s, version: version}
	a.expires.Store(now + int64(lasts))
	a.Scope = fmt.Sprintf("%d %q %q %t %s", version, client.Given(), client.Real, client.Anonymous, string(verdicts))
	switch {
	case first != "":
		a.User = client.Named(first)
	case undecided == nil:
		a.Refusal = refusal
	case client.Authenticated && client.Real != "": // it may not be who it says
		a.Refusal = undecided
	default: // its jobs may wait, to be judged when they are sent
		a.User = client.Named(s.NameOf(client))
	}
	return a
}

// rulesVersion rises whenever some member's rules change.
func (s *Set) rulesVersion() (sum int64) {
	for _, m := range s.members {
		sum += m.RulesVersion()
	}
	return sum
}

// NameOf returns the gateway's name for a user who is not its client, such as the renewer of a token.
func (s *Set) NameOf(user auth.User) string {
	for _, m := range s.members {
		if name, err := m.Rules().NameOf(user); err == nil {
			return name
		}
	}
	name, _ := s.settings.Kerberos.Names.Short(user.Given())
	return cmp.Or(name, user.Given())
}

// IsRenewingRM tells whether a client is the RM of a cluster that renews its jobs' tokens at the gateway, as those
// before 2.3 do.
func (s *Set) IsRenewingRM(user auth.User) bool {
	if !user.Authenticated || user.Real != "" || !strings.Contains(user.Given(), "/") {
		return false
	}
	return slices.ContainsFunc(s.members, func(m *Member) bool {
		profile := m.Profile()
		renewsHere := profile == nil || !profile.Adapter.Release().Has(schemas.RenewsTokensItself)
		name, err := m.Rules().NameOf(user)
		return m.UsesKerberos() && renewsHere && err == nil && name == m.Rules().RMName()
	})
}

// Protections returns the levels that clients are offered: those of the config that some cluster takes. A client that
// allows several levels picks the first that it is offered.
func (s *Set) Protections() (levels hrpc.Protection) {
	for _, m := range s.members {
		levels |= m.Rules().Protections()
	}
	configured := s.settings.Kerberos.Levels
	return cmp.Or(configured&levels, configured)
}

// TokenLifetimes returns the shortest that any cluster has which admits the user, since a token opens all of those.
func (s *Set) TokenLifetimes(ctx context.Context, user auth.User) (maximum, renewal time.Duration) {
	for _, m := range s.members {
		if _, err := m.Rules().Admit(ctx, user); auth.IsRefusal(err) {
			continue
		}
		itsMaximum, itsRenewal := m.Rules().TokenLifetimes()
		maximum = min(cmp.Or(maximum, itsMaximum), itsMaximum)
		renewal = min(cmp.Or(renewal, itsRenewal), itsRenewal)
	}
	return maximum, renewal
}
