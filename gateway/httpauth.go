package gateway

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/web"
	"github.com/yarngate/yarngate/internal/kerberos"
)

type callerKey struct{}

// callerOf has no name for one who gives none, which only a gateway without Kerberos lets in.
func callerOf(r *http.Request) auth.User {
	user, _ := r.Context().Value(callerKey{}).(auth.User)
	return user
}

// seesAll tells whether a request may be shown every user's jobs.
func (g *gateway) seesAll(r *http.Request) bool {
	return !g.config.Kerberos.Required() || g.hasAdminToken(r) || slices.Contains(g.config.Admins, callerOf(r).Name)
}

// authenticated finds out who makes a request before anything is served.
func (g *gateway) authenticated(next http.Handler) http.HandlerFunc {
	identify := g.takeWord
	if g.config.Kerberos.Required() {
		identify = g.takeProof
	}
	return func(w http.ResponseWriter, r *http.Request) {
		switch user, err := identify(w, r); {
		case err != nil:
			endpoint(func(*http.Request) (any, error) { return nil, err }).ServeHTTP(w, r)
		case r.Method != http.MethodOptions: // which is how Hadoop's clients ask for a cookie
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, user)))
		}
	}
}

// takeWord believes the caller, as an RM without Kerberos does.
func (g *gateway) takeWord(w http.ResponseWriter, r *http.Request) (auth.User, error) {
	cookies, query := web.Cookies{Secret: g.adminToken, Kind: "simple"}, r.URL.Query()
	name, other := query.Get("user.name"), query.Get("doAs")
	switch {
	case len(name)+len(other) > maxUserBytes:
		return auth.User{}, refuse(http.StatusBadRequest, "the user's name is over the limit of %d bytes", maxUserBytes)
	case name != "":
		cookies.Set(w, r, name)
	default:
		name = cookies.Name(r)
	}
	if name != "" && other != "" {
		return auth.User{Name: other, Real: name}, nil
	}
	return auth.User{Name: name}, nil
}

func (g *gateway) takeProof(w http.ResponseWriter, r *http.Request) (user auth.User, err error) {
	if g.hasAdminToken(r) {
		return auth.User{Name: g.config.User, Authenticated: true}, nil
	}
	cookies, given := web.Cookies{Secret: g.adminToken, Kind: "kerberos"}, r.Header.Get("Authorization")
	principal := cookies.Name(r)
	if token, found := strings.CutPrefix(given, kerberos.Negotiate+" "); found {
		var proof string
		if principal, proof, err = g.config.Kerberos.Identity.AcceptHTTP(token); proof != "" {
			w.Header().Set("WWW-Authenticate", proof)
		}
	} else if principal == "" {
		w.Header().Set("WWW-Authenticate", kerberos.Negotiate)
		err = refuse(http.StatusUnauthorized, "this gateway needs a Kerberos ticket by SPNEGO, or its admin token; run kinit")
		if given != "" {
			g.audit.record(r.Context(), "login", err, "client", r.RemoteAddr)
		}
		return user, err
	}
	if other := r.URL.Query().Get("doAs"); err == nil && other != "" {
		user, err = g.admit(fmt.Sprintf("%.*s", maxUserBytes, other), principal, r.RemoteAddr)
	} else if err == nil {
		user, err = g.admit(principal, "", r.RemoteAddr)
	}
	if err != nil {
		g.audit.record(r.Context(), "login", err, "user", cmp.Or(principal, "-"), "client", r.RemoteAddr)
		return user, refuse(http.StatusForbidden, "%v", err)
	}
	// With a certificate, a cookie that was sent in the clear would open all that is served over HTTPS.
	if given != "" && (r.TLS != nil || g.config.TLS.Loaded == nil) {
		cookies.Set(w, r, principal)
	}
	return user, nil
}
