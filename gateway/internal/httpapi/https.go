package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
)

// inTheClear tells whether a request came by plain HTTP to a gateway that has a certificate.
func (a *API) inTheClear(r *http.Request) bool { return r.TLS == nil && a.Config.TLS.Loaded != nil }

// overHTTPS serves nothing in the clear once there is a certificate.
func (a *API) overHTTPS(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case !a.inTheClear(r):
			next.ServeHTTP(w, r)
		case r.Method == http.MethodGet:
			target := "https://" + r.Host + r.URL.RequestURI()
			http.Redirect(w, r, target, http.StatusTemporaryRedirect) //nolint:gosec // to the client's own host
		default:
			failWith(http.StatusForbidden, "this gateway takes only https://").ServeHTTP(w, r)
		}
	}
}

// asPlainAsItsHome is for `yarn logs` with a gateway that has a certificate, before a cluster that has none. That
// client uses one scheme for the RM and the NMs, and follows no redirect. So a job's attempts are served in the clear
// if its own RM serves them so.
func (a *API) asPlainAsItsHome(guarded, plain http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if a.inTheClear(r) && strings.HasPrefix(a.webOfHome(r.Context(), r.PathValue("id")), "http://") {
			plain.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	}
}

// webOfHome goes by the journal alone, since its caller has not authenticated. It returns "" if that does not tell.
func (a *API) webOfHome(ctx context.Context, application string) string {
	id, err := yarn.ParseID(application)
	if err != nil {
		return ""
	}
	record, _ := a.Journal.Get(ctx, id)
	if record == nil {
		return ""
	}
	home := a.Members.Get(record.Cluster)
	if home == nil || home.Profile() == nil {
		return ""
	}
	return home.Profile().Web()
}
