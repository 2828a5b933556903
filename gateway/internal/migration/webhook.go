package migration

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/wait"
)

const webhookTimeout = 10 * time.Second

// chatText keeps a job's name from making a link, a mention or the end of the code span that it stands in.
var chatText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")

func eventOf(m *journal.Migration, d journal.Decision) api.Event {
	text := fmt.Sprintf("yarngate: migration from %s to %s, at %d%%: %s: `%s`",
		m.From, m.To, d.Percent, d.Kind, chatText.Replace(d.Why))
	return api.Event{From: m.From, To: m.To, Decision: api.Decision(d), Text: text}
}

// maxOrphans bounds the memory that a webhook which stays down can cost.
const maxOrphans = maxMigrations * maxDecisions

// orphans are the unsent decisions of the migrations that this replica has removed. The journal no longer has them,
// so this replica sends them even if it does not lead.
type orphans struct {
	mu     sync.Mutex
	events []*api.Event
}

func (o *orphans) add(removed []*journal.Migration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, m := range removed {
		for _, decision := range m.Decisions {
			if decision.Number > m.Notified && slices.Contains(Kinds, decision.Kind) {
				o.events = append(o.events, new(eventOf(m, decision)))
			}
		}
	}
	o.events = o.events[max(len(o.events)-maxOrphans, 0):]
}

// first returns nil if there is none.
func (o *orphans) first() *api.Event {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.events) == 0 {
		return nil
	}
	return o.events[0]
}

func (o *orphans) drop(event *api.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.events) > 0 && o.events[0] == event {
		o.events = o.events[1:]
	}
}

// Notify sends each decision to the webhook, in order and at least once, until ctx ends. No step waits for it.
func (s *Store) Notify(ctx context.Context, leads func() bool) {
	client := &http.Client{
		Timeout: webhookTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: network.Dial,
			DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	backoff := wait.Backoff{First: time.Second, Max: time.Minute}
	failed := false
	for ctx.Err() == nil {
		changed := s.Changed()
		address := s.settings.Load().Migration.Webhook
		orphan := s.orphans.first()
		if address == "" && orphan != nil { // a webhook that is set later gets no old news
			s.orphans.drop(orphan)
			continue
		}
		event := cmp.Or(orphan, s.nextEvent())
		if address == "" || event == nil {
			wait.ForChange(ctx, changed, wait.Forever)
			continue
		}
		if orphan == nil && !leads() {
			wait.For(ctx, followEvery)
			continue
		}
		err := post(ctx, client, address, event)
		if err == nil {
			backoff.Reset()
			if orphan != nil {
				s.orphans.drop(orphan)
			} else {
				err = s.markNotified(ctx, event)
			}
		}
		if err != nil && !failed && ctx.Err() == nil {
			s.log.Warn("cannot call migration.webhook; it is tried again", "cause", err)
		}
		if failed = err != nil; failed {
			backoff.Wait(ctx)
		}
	}
}

func (s *Store) nextEvent() *api.Event {
	for _, m := range s.Current() {
		for _, decision := range m.Decisions {
			if decision.Number > m.Notified {
				return new(eventOf(m.Migration, decision))
			}
		}
	}
	return nil
}

func (s *Store) markNotified(ctx context.Context, event *api.Event) error {
	// A new migration between the same clusters counts from 1 again, so the number alone does not tell a decision.
	isSent := func(d journal.Decision) bool {
		return d.Number == event.Decision.Number && d.At.Equal(event.Decision.At)
	}
	return s.update(ctx, func(e *edit) error {
		if m, _ := e.find(event.From, event.To); m != nil && slices.ContainsFunc(m.Decisions, isSent) {
			m.Notified = max(m.Notified, event.Decision.Number)
		}
		return nil
	})
}

// post leaves the address out of its error, since that is often the webhook's only secret.
func post(ctx context.Context, client *http.Client, address string, event *api.Event) error {
	body, _ := json.Marshal(event) // nothing in it can fail
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if failure, failed := errors.AsType[*url.Error](err); failed {
		return failure.Err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answers %d", response.StatusCode)
	}
	return nil
}
