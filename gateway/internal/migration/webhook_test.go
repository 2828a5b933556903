package migration

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/audit"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
)

// A hookedStore has a webhook, which is not called before expect is.
type hookedStore struct {
	*Store
	t     *testing.T
	heard chan string
}

func newHookedStore(t *testing.T) *hookedStore {
	s := &hookedStore{t: t, heard: make(chan string, 10)}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var event api.Event
		_ = json.NewDecoder(r.Body).Decode(&event)
		s.heard <- event.Decision.Kind
	}))
	t.Cleanup(server.Close)
	quiet := slog.New(slog.DiscardHandler)
	j, err := journal.Open(t.Context(), filepath.Join(t.TempDir(), "state"), quiet)
	s.check(nil, err)
	t.Cleanup(func() { s.check(nil, j.Close()) })
	log := &audit.Log{}
	log.Use(nil, quiet)
	s.Store, err = Open(t.Context(), j, log, quiet)
	s.check(nil, err)
	settings := &config.Config{}
	settings.Migration.Webhook = server.URL
	s.Configure(settings)
	return s
}

func (s *hookedStore) check(_ *journal.Migration, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *hookedStore) start() {
	s.check(s.Start(s.t.Context(), "a", "b", api.MigrationChange{Percent: new(10)}))
}

func (s *hookedStore) expect(leads bool, kinds ...string) {
	s.t.Helper()
	defer wait.InBackground(s.t.Context(), func(ctx context.Context) { s.Notify(ctx, func() bool { return leads }) })()
	for _, want := range kinds {
		select {
		case got := <-s.heard:
			if got != want {
				s.t.Fatalf("the webhook heard of a %s, want a %s", got, want)
			}
		case <-time.After(10 * time.Second):
			s.t.Fatalf("the webhook did not hear of the %s", want)
		}
	}
}

func TestTheWebhookHearsTheLastDecisionsOfAForgottenMigration(t *testing.T) {
	s := newHookedStore(t)
	s.start()
	s.check(s.RollBack(t.Context(), "a", "b", true))
	s.start()
	s.expect(true, "start", "rollback", "start")
}

func TestAReplicaThatRetiresAClusterSendsWhatTheLeaderHadNot(t *testing.T) {
	s := newHookedStore(t)
	s.start()
	s.check(nil, s.Forget(t.Context(), "a"))
	s.expect(false, "start")
}

func TestALateAnswerDoesNotCountForANewMigrationOfTheSameClusters(t *testing.T) {
	s := newHookedStore(t)
	s.start()
	old := s.nextEvent()
	s.check(s.RollBack(t.Context(), "a", "b", true))
	s.start()
	s.check(nil, s.markNotified(t.Context(), old))
	if s.Current().Find("a", "b").Notified != 0 {
		t.Error("the new start counts as sent")
	}
}
