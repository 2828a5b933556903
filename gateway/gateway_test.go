package gateway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/gateway/internal/httpapi"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// useSettings makes the site's last settings the server's current ones.
func useSettings(s *server, site *gatewaytest.Site) {
	service := &clientrm.Service{Config: site.Config, Members: site.Members, Journal: site.Journal}
	service.Replies = s.replies
	s.generation.Store(&generation{config: site.Config, members: site.Members, clientRM: service})
}

func TestACallIsRetriedOnlyWhileItsClusterIsUnavailable(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("3.4.2")
		site.Apply(gatewaytest.Cluster("a", rm))
		s := &server{health: httpapi.NewHealth(site.Journal)}
		useSettings(s, site)
		call := func(ctx context.Context) error {
			c := &clientrm.Call{Method: yarn.GetQueueUserAcls, User: auth.User{Name: "ann"}, Began: time.Now()}
			_, err := s.handle(ctx, c, site.Members.Admit(ctx, c.User, nil), time.Minute)
			return err
		}
		rm.Intercept(yarn.GetQueueUserAcls, gatewaytest.Throw(yarn.Exception))
		if err := call(site.Ctx); !yarn.Threw(err, yarn.Exception) || rm.Calls(yarn.GetQueueUserAcls) != 1 {
			t.Errorf("a refusal gives %v after %d calls", err, rm.Calls(yarn.GetQueueUserAcls))
		}

		rm.Stop()
		for _, clientWaits := range []time.Duration{time.Hour, 7 * time.Second} {
			ctx, cancel := context.WithTimeout(site.Ctx, clientWaits)
			gatewaytest.Takes(t, min(clientWaits, time.Minute), "a call during an outage", func() {
				if err := call(ctx); !yarn.IsRetriable(err) {
					t.Errorf("it gives %v", err)
				}
			})
			cancel()
		}

		answered := make(chan error, 1)
		go func() { answered <- call(site.Ctx) }()
		time.Sleep(20 * time.Second)
		site.Apply(gatewaytest.Cluster("b", site.StartRM("3.4.2")))
		useSettings(s, site)
		reloaded := time.Now()
		if err := <-answered; err != nil || time.Since(reloaded) > time.Second {
			t.Errorf("%s after a reload that brought a live cluster: %v", time.Since(reloaded), err)
		}
	})
}

func TestTheRateLimitDelaysAUserBeforeItRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rates rateLimiter
		limit := config.RateLimit{PerSecond: 2, Burst: 2}
		admit := func(user string, longest, want time.Duration, refused bool) {
			t.Helper()
			var err error
			gatewaytest.Takes(t, want, user, func() { err = rates.admit(t.Context(), user, limit, longest) })
			if errors.Is(err, yarn.ErrOverRate) != refused || yarn.IsRetriable(err) != refused {
				t.Errorf("a call of %s gives %v", user, err)
			}
		}
		admit("ann", 0, 0, false)
		admit("ann", 0, 0, false)
		admit("bob", 0, 0, false)
		admit("ann", 499*time.Millisecond, 0, true)
		admit("ann", time.Minute, 500*time.Millisecond, false) // the refused call has not used up a turn
		if limited := rates.limited.Load(); limited != 2 {
			t.Errorf("%d calls are counted as limited", limited)
		}

		for i := range 1001 { // so many users bring on a sweep, which must not refill a bucket
			admit(strconv.Itoa(i), 0, 0, false)
		}
		admit("ann", 0, 0, true)
		limit.Burst = 1 // new settings do
		admit("ann", 0, 0, false)
		limit.PerSecond = 0
		admit("ann", 0, 0, false)
	})
}

func TestWhatAClientIsToldAndHowLongItIsHeld(t *testing.T) {
	settings := &config.Config{Catalog: schemas.Embedded(), Queue: config.Queue{Hold: time.Minute}}
	clients := clientAdapters(settings)
	s := &server{}
	s.generation.Store(&generation{config: settings, clients: clients})
	down := fmt.Errorf("a is %w", yarn.ErrUnavailable)
	thrown := fmt.Errorf("wrapped: %w", yarn.Throw(yarn.AttemptNotFoundException, "gone"))
	badFrame := &hrpc.Error{Class: hrpc.ServerException, Message: "too long", Fatal: true}
	for _, test := range []struct {
		dialect        hrpc.Dialect
		err            error
		class, message string
	}{
		{hrpc.IPC9, errors.New("no"), yarn.Exception, "yarngate: no"},
		{hrpc.IPC9, down, "java.net.ConnectException", "yarngate: a is unavailable"},
		{hrpc.IPC9, thrown, yarn.AttemptNotFoundException, "gone"},
		{hrpc.IPC9, badFrame, yarn.Exception, "yarngate: too long"},
		{hrpc.IPC7, errors.New("no"), yarn.AlphaException, "yarngate: no"},
		{hrpc.IPC7, thrown, yarn.AlphaException, yarn.AttemptNotFoundException + ": gone"},
	} {
		if got := s.exception(test.dialect, test.err); got.Class != test.class || got.Message != test.message {
			t.Errorf("in %s, %q becomes %v", test.dialect, test.err, got)
		}
	}
	for dialect, want := range map[hrpc.Dialect]time.Duration{hrpc.IPC7: time.Hour, hrpc.IPC9: time.Minute} {
		if got := s.maxHold(clients[dialect]()); got != want {
			t.Errorf("a call in %s is held for %s, want %s", dialect, got, want)
		}
	}
}

func TestOldestClientNarrowsOnlyItsOwnDialect(t *testing.T) {
	all := slices.Clone(dialects.Releases(hrpc.IPC9))
	for i, oldest := range all {
		if got := clientReleases(hrpc.IPC9, oldest); !slices.Equal(got, all[i:]) {
			t.Errorf("from %s on: %v", oldest, got)
		}
	}
	for _, oldest := range []*schemas.Release{nil, dialects.Releases(hrpc.IPC7)[0]} {
		if got := clientReleases(hrpc.IPC9, oldest); !slices.Equal(got, all) {
			t.Errorf("with %v as the oldest: %v", oldest, got)
		}
	}
}
