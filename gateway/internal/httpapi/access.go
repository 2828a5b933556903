package httpapi

import (
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/auth"
)

func (a *API) hasAdminToken(r *http.Request) bool {
	given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return subtle.ConstantTimeCompare([]byte(given), []byte(a.AdminToken)) == 1
}

// isAdmin tells whether a request is an operator's, whom no cluster's rules restrict.
func (a *API) isAdmin(r *http.Request) bool {
	return a.hasAdminToken(r) || slices.Contains(a.Config.Admins, callerOf(r).Name)
}

// mayAskOfOthers tells whether a request may name any user. Without Kerberos, it could as well claim to be that user.
func (a *API) mayAskOfOthers(r *http.Request) bool {
	return !a.Config.Kerberos.Required() || a.isAdmin(r)
}

// admits returns nil if a cluster's rules let a request learn of its queues and limits.
func (a *API) admits(r *http.Request, member *fleet.Member) error {
	if _, err := member.Rules().Admit(r.Context(), callerOf(r)); auth.IsRefusal(err) && !a.isAdmin(r) {
		return refuse(http.StatusForbidden, "%v", err)
	}
	return nil
}

// visibleTo gives the test for the jobs that a request may see. With Kerberos, those are the ones that it may view.
func (a *API) visibleTo(r *http.Request) func(*journal.Application) bool {
	all := a.isAdmin(r)
	caller := callerOf(r)
	maySee := a.ClientRM.MayList
	if a.Config.Kerberos.Required() {
		maySee = a.ClientRM.MayView
	}
	return func(job *journal.Application) bool { return all || maySee(r.Context(), caller, job) }
}

// mayView tells whether a request may see what an RM shows only to a job's viewers.
func (a *API) mayView(r *http.Request, job *journal.Application) bool {
	return a.isAdmin(r) || a.ClientRM.MayView(r.Context(), callerOf(r), job)
}

// adminTimeout leaves time to copy or release a full queue.
const adminTimeout = time.Hour

// forAdmins guards a route that reads through all users' jobs.
func (a *API) forAdmins(read endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !a.isAdmin(r) {
			writeError(w, askForToken(w))
			return
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(adminTimeout))
		read.ServeHTTP(w, r)
	}
}

// withToken guards and audits a route that changes something.
func (a *API) withToken(change endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		audited := func(r *http.Request) (value any, err error) {
			defer func() { a.auditChange(r, err) }()
			if !a.hasAdminToken(r) {
				return nil, askForToken(w)
			}
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(adminTimeout))
			defer a.Replies.ForgetAll() // so that clients see the change at once
			return change(r)
		}
		endpoint(audited).ServeHTTP(w, r)
	}
}

// askForToken sets the challenge of a 401, and returns the error to answer with.
func askForToken(w http.ResponseWriter) error {
	w.Header().Set("WWW-Authenticate", "Bearer")
	return refuse(http.StatusUnauthorized, "this needs the gateway's admin token, as `Authorization: Bearer TOKEN`")
}

func (a *API) auditChange(r *http.Request, err error) {
	user := callerOf(r)
	if user.Anonymous && a.hasAdminToken(r) { // as with Kerberos, so that an operator is not taken for a stranger
		user = a.ownUser()
	}
	a.Audit.Record(r.Context(), r.Pattern, err, "path", r.URL.Path, "client", r.RemoteAddr, "user", user.Name)
}
