package httpapi

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/internal/kerberos"
)

const (
	maxUserBytes = 1024
	needsToken   = "this needs the gateway's admin token, as `Authorization: Bearer TOKEN`"
)

func (a *API) hasAdminToken(r *http.Request) bool {
	given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return subtle.ConstantTimeCompare([]byte(given), []byte(a.AdminToken)) == 1
}

func callerOf(r *http.Request) auth.User { return auth.CallerOf(r.Context()) }

// seesAll tells whether a request may be shown every user's jobs.
func (a *API) seesAll(r *http.Request) bool {
	return !a.Config.Kerberos.Required() || a.hasAdminToken(r) || slices.Contains(a.Config.Admins, callerOf(r).Name)
}

// authenticated finds out who makes a request before anything is served.
func (a *API) authenticated(next http.Handler) http.HandlerFunc {
	identify := a.simpleAuth
	if a.Config.Kerberos.Required() {
		identify = a.spnegoAuth
	}
	return func(w http.ResponseWriter, r *http.Request) {
		user, err := identify(w, r)
		if err != nil {
			writeError(w, err)
		} else if r.Method != http.MethodOptions { // Hadoop's clients send that only to get a cookie
			next.ServeHTTP(w, r.WithContext(auth.WithCaller(r.Context(), user)))
		}
	}
}

// simpleAuth takes the user from the query or a cookie, and checks nothing, as an RM without Kerberos does.
func (a *API) simpleAuth(w http.ResponseWriter, r *http.Request) (auth.User, error) {
	jar := cookies{secret: a.AdminToken, kind: "simple"}
	name := r.URL.Query().Get("user.name")
	doAs := r.URL.Query().Get("doAs")
	if len(name)+len(doAs) > maxUserBytes {
		return auth.User{}, refuse(http.StatusBadRequest, "the user's name is over the limit of %d bytes", maxUserBytes)
	}
	if name != "" {
		jar.set(w, r, name)
	} else {
		name = jar.name(r)
	}
	if name != "" && doAs != "" {
		return auth.User{Name: doAs, Real: name}, nil
	}
	return auth.User{Name: name}, nil
}

// spnegoAuth takes the admin token, a Kerberos ticket, or the cookie that an earlier ticket earned.
func (a *API) spnegoAuth(w http.ResponseWriter, r *http.Request) (auth.User, error) {
	if a.hasAdminToken(r) {
		return auth.User{Name: a.Config.User, Authenticated: true}, nil
	}
	jar := cookies{secret: a.AdminToken, kind: "kerberos"}
	header := r.Header.Get("Authorization")
	principal := jar.name(r)
	ticket, hasTicket := strings.CutPrefix(header, kerberos.Negotiate+" ")
	if !hasTicket && principal == "" {
		w.Header().Set("WWW-Authenticate", kerberos.Negotiate)
		err := refuse(http.StatusUnauthorized,
			"this gateway needs a Kerberos ticket by SPNEGO, or its admin token; run kinit")
		if header != "" { // a request with none is only the first step of SPNEGO
			a.Audit.Record(r.Context(), "login", err, "client", r.RemoteAddr)
		}
		return auth.User{}, err
	}
	var user auth.User
	var err error
	if hasTicket {
		principal, err = a.acceptTicket(w, ticket)
	}
	if err == nil {
		user, err = a.admit(r, principal)
	}
	if err != nil {
		a.Audit.Record(r.Context(), "login", err, "user", cmp.Or(principal, "-"), "client", r.RemoteAddr)
		return user, refuse(http.StatusForbidden, "%v", err)
	}
	// With a certificate, a cookie that was sent in the clear would open all that is served over HTTPS.
	if header != "" && !a.inTheClear(r) {
		jar.set(w, r, principal)
	}
	return user, nil
}

func (a *API) acceptTicket(w http.ResponseWriter, ticket string) (principal string, err error) {
	principal, proof, err := a.Config.Kerberos.Identity.AcceptHTTP(ticket)
	if proof != "" {
		w.Header().Set("WWW-Authenticate", proof)
	}
	return principal, err
}

func (a *API) admit(r *http.Request, principal string) (auth.User, error) {
	policy := a.Config.Kerberos.Policy
	if doAs := r.URL.Query().Get("doAs"); doAs != "" {
		return policy.AdmitFrom(fmt.Sprintf("%.*s", maxUserBytes, doAs), principal, r.RemoteAddr)
	}
	return policy.AdmitFrom(principal, "", r.RemoteAddr)
}
