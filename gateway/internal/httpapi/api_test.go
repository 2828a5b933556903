package httpapi

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/audit"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/rmrest"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/budget"
)

const testToken = "secret"

// newAPI has none of the parts that answer requests, so it serves only what stands before them.
func newAPI() *API {
	a := &API{
		Config:     &config.Config{},
		AdminToken: testToken,
		Members:    &fleet.Set{},
		RM:         &rmrest.RM{},
		Audit:      &audit.Log{},
		Memory:     budget.New(budget.Default),
		Telemetry:  &telemetry.Telemetry{},
		Log:        gatewaytest.Log,
	}
	a.Audit.Use(nil, a.Log)
	return a
}

func send(a *API, method, target, token string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, target, nil)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	answer := httptest.NewRecorder()
	a.Handler().ServeHTTP(answer, request)
	return answer
}

func TestACookieIsTakenOnlyAsItWasIssuedAndForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		issued := send(newAPI(), http.MethodOptions, "/ws/v1/cluster?user.name=ann", "")
		cookie, err := http.ParseSetCookie(issued.Header().Get("Set-Cookie"))
		gatewaytest.Check(t, err)
		expect := func(what string, jar cookies, value, want string) {
			t.Helper()
			request := httptest.NewRequest(http.MethodGet, "/", nil)
			request.AddCookie(&http.Cookie{Name: "hadoop.auth", Value: value})
			if got := jar.name(request); got != want {
				t.Errorf("%s names %q, want %q", what, got, want)
			}
		}
		simple := cookies{testToken, "simple"}
		secure := cookies{testToken, "kerberos"}
		time.Sleep(time.Hour - time.Millisecond)
		expect("a cookie at the end of its time", simple, cookie.Value, "ann")
		expect("one from before Kerberos was turned on", secure, cookie.Value, "")
		expect("one with its kind changed", secure, strings.Replace(cookie.Value, "t=simple", "t=kerberos", 1), "")
		expect("one with its user changed", simple, strings.ReplaceAll(cookie.Value, "=ann", "=bob"), "")
		expect("one of another gateway", cookies{"other", "simple"}, cookie.Value, "")
		time.Sleep(time.Millisecond)
		expect("one past its time", simple, cookie.Value, "")
	})
}

func TestProfilesAreForTheAdminTokenAndHoldNoData(t *testing.T) {
	for _, test := range []struct {
		path, token string
		want        int
	}{
		{"goroutine", "", http.StatusUnauthorized},
		{"cpu", "wrong", http.StatusUnauthorized},
		{"goroutine", testToken, http.StatusOK},
		{"goroutine?debug=2", testToken, http.StatusOK}, // as text, it would show the arguments of calls
		{"cmdline", testToken, http.StatusNotFound},
		{"trace", testToken, http.StatusNotFound},
	} {
		answer := send(newAPI(), http.MethodGet, "/debug/pprof/"+test.path, test.token)
		isProfile := strings.HasPrefix(answer.Body.String(), "\x1f\x8b") // gzip
		if answer.Code != test.want || isProfile != (test.want == http.StatusOK) {
			t.Errorf("%+v: %d %.60q", test, answer.Code, answer.Body)
		}
	}
}

func TestEveryRouteIsGuarded(t *testing.T) {
	plain := newAPI()
	secure := newAPI()
	secure.Config.Kerberos.Principal = "yarn/host@EXAMPLE.COM"
	withCertificate := newAPI()
	withCertificate.Config.TLS.Loaded = &tls.Config{}
	inTheClear := map[string]int{http.MethodGet: http.StatusTemporaryRedirect, http.MethodPost: http.StatusForbidden}
	for _, route := range plain.routes() {
		method, path, _ := strings.Cut(route.pattern, " ")
		if got := send(secure, method, path+"?user.name=ann", "").Code; got != http.StatusUnauthorized {
			t.Errorf("%s without a ticket: %d", route.pattern, got)
		}
		if got := send(withCertificate, method, path, testToken).Code; got != inTheClear[method] {
			t.Errorf("%s in the clear: %d", route.pattern, got)
		}
		if route.access != anyone && send(plain, method, path, "wrong").Code != http.StatusUnauthorized {
			t.Errorf("%s is served with the wrong token", route.pattern)
		}
	}
	for _, a := range []*API{secure, withCertificate} {
		if got := send(a, http.MethodGet, "/healthz", "").Code; got != http.StatusOK {
			t.Errorf("/healthz: %d", got)
		}
	}
}

func TestReadinessIsProbedAtMostTwiceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, err := journal.Open(t.Context(), t.TempDir(), gatewaytest.Log)
		gatewaytest.Check(t, err)
		a := newAPI()
		a.Health = NewHealth(records)
		expect := func(when string, want int) {
			t.Helper()
			if got := send(a, http.MethodGet, "/readyz", "").Code; got != want {
				t.Errorf("%s: %d, want %d", when, got, want)
			}
		}
		expect("at the start", http.StatusOK)
		a.Health.Stopping.Store(true)
		expect("while stopping", http.StatusServiceUnavailable)
		a.Health.Stopping.Store(false)
		gatewaytest.Check(t, records.Close())
		expect("just after the journal has failed", http.StatusOK)
		time.Sleep(501 * time.Millisecond)
		expect("half a second later", http.StatusServiceUnavailable)
	})
}
