package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/console"
	"github.com/yarngate/yarngate/gateway/internal/rmrest"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/credentials"
	"github.com/yarngate/yarngate/internal/kerberos"
	"github.com/yarngate/yarngate/internal/yarn"
)

const maxUserBytes = 1024

func callerOf(r *http.Request) auth.User { return auth.CallerOf(r.Context()) }

// authenticated finds out who makes a request before anything is served.
func (a *API) authenticated(next http.Handler) http.HandlerFunc {
	identify := a.simpleAuth
	if a.Config.Kerberos.Required() {
		identify = a.spnegoAuth
	}
	return func(w http.ResponseWriter, r *http.Request) {
		user, err := identify(w, r)
		if err == nil && !a.hasAdminToken(r) {
			user, err = a.admit(r, user)
		}
		if failure, ok := errors.AsType[*api.Error](err); ok && console.IsWanted(r) {
			console.Page(failure.Status).ServeHTTP(w, r) // it has no data, and asks its user to sign in
		} else if err != nil {
			writeError(w, err)
		} else if r.Method != http.MethodOptions { // Hadoop's clients send that only to get a cookie
			next.ServeHTTP(w, r.WithContext(auth.WithCaller(r.Context(), user)))
		}
	}
}

// doAsOf takes that parameter in any case, as Hadoop does. To miss it would give a request its proxy user's rights.
func doAsOf(r *http.Request) string {
	for parameter := range strings.SplitSeq(r.URL.RawQuery, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		if name, _ = url.QueryUnescape(name); strings.EqualFold(name, "doAs") {
			user, _ := url.QueryUnescape(value)
			return cmp.Or(user, value)
		}
	}
	return ""
}

// simpleAuth takes the user from the query or a cookie, and checks nothing, as an RM without Kerberos does.
func (a *API) simpleAuth(w http.ResponseWriter, r *http.Request) (auth.User, error) {
	jar := cookies{secret: a.AdminToken, kind: "simple"}
	name := r.URL.Query().Get("user.name")
	doAs := doAsOf(r)
	if len(name)+len(doAs) > maxUserBytes {
		return auth.User{}, refuse(http.StatusBadRequest, "the user's name is over the limit of %d bytes", maxUserBytes)
	}
	switch {
	case name != "":
		jar.set(w, r, name)
	case r.URL.Path == "/api/v1/status" && r.URL.Query().Has("user.name"): // the console signs out
		jar.set(w, r, "")
	default:
		name = jar.name(r)
	}
	if name != "" && doAs != "" {
		return auth.User{Name: doAs, Real: name}.At(r.RemoteAddr), nil
	}
	return auth.User{Name: cmp.Or(name, auth.Anonymous), Anonymous: name == ""}.At(r.RemoteAddr), nil
}

// spnegoAuth takes the admin token, a delegation token, a Kerberos ticket, or the cookie that an earlier ticket earned.
func (a *API) spnegoAuth(w http.ResponseWriter, r *http.Request) (auth.User, error) {
	if a.hasAdminToken(r) {
		return a.ownUser(), nil
	}
	if token := rmrest.LoginToken(r); token != "" {
		return a.tokenAuth(r, token)
	}
	jar := cookies{secret: a.AdminToken, kind: "kerberos"}
	header := r.Header.Get("Authorization")
	// Anyone on the way could read a cookie that is sent in the clear, and be its user.
	var principal string
	if r.TLS != nil {
		principal = jar.name(r)
	}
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
	if hasTicket {
		var err error
		if principal, err = a.acceptTicket(w, ticket); err != nil {
			a.Audit.Record(r.Context(), "login", err, "user", cmp.Or(principal, "-"), "client", r.RemoteAddr)
			return auth.User{}, refuse(http.StatusForbidden, "%v", err)
		}
	}
	if hasTicket && r.TLS != nil {
		jar.set(w, r, principal)
	}
	user := auth.User{Name: principal, Authenticated: true}
	if doAs := doAsOf(r); doAs != "" {
		user.Name = fmt.Sprintf("%.*s", maxUserBytes, doAs)
		user.Real = principal
	}
	return user.At(r.RemoteAddr), nil
}

func (a *API) tokenAuth(r *http.Request, text string) (user auth.User, _ error) {
	token, err := credentials.ParseToken(text)
	if err == nil {
		user, err = a.Tokens.Bearer(r.Context(), token, r.RemoteAddr)
	}
	if err == nil || yarn.IsRetriable(err) {
		return user, err
	}
	a.Audit.Record(r.Context(), "login", err, "client", r.RemoteAddr)
	return user, refuse(http.StatusForbidden, "the delegation token is refused: %v", err)
}

// ownUser is who the holder of the admin token is to the clusters.
func (a *API) ownUser() auth.User {
	own := auth.User{Name: a.Config.User, Authenticated: true}
	if k := &a.Config.Kerberos; own.Name == k.OwnName {
		own.Principal = k.Identity.String()
	}
	return own
}

func (a *API) acceptTicket(w http.ResponseWriter, ticket string) (principal string, err error) {
	principal, proof, err := a.Config.Kerberos.Identity.AcceptHTTP(ticket)
	if proof != "" {
		w.Header().Set("WWW-Authenticate", proof)
	}
	return principal, err
}

// admit refuses a client that every cluster refuses, and gives any other its name.
func (a *API) admit(r *http.Request, client auth.User) (auth.User, error) {
	admission := a.Members.Admit(r.Context(), client, nil)
	if !auth.IsRefusal(admission.Refusal) {
		return admission.User, admission.Refusal
	}
	err := refuse(http.StatusForbidden, "%v", admission.Refusal)
	if client.Anonymous {
		err = refuse(http.StatusUnauthorized, "%v; give user.name, or the admin token", admission.Refusal)
	}
	a.Audit.Record(r.Context(), "login", err, "user", client.Name, "client", r.RemoteAddr)
	return client, err
}
