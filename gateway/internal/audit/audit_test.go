package audit

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
)

type file struct {
	bytes.Buffer
	closed bool
	err    error
}

func (f *file) Write(line []byte) (int, error) {
	if f.err != nil {
		return 0, f.err
	}
	return f.Buffer.Write(line)
}

func (f *file) Close() error {
	f.closed = true
	return nil
}

func TestNoLineIsLost(t *testing.T) {
	var mainLines bytes.Buffer
	quiet := slog.New(slog.NewTextHandler(&mainLines, &slog.HandlerOptions{Level: slog.LevelError}))
	var log Log
	first := &file{}
	log.Use(first, quiet)
	log.Record(t.Context(), "kill", errors.New("denied\n\tat a stack trace"), "user", "ann")
	if !strings.HasSuffix(first.String(), `"action":"kill","ok":false,"user":"ann","cause":"denied"}`+"\n") {
		t.Errorf("the file has %s", first)
	}

	log.Use(&file{err: syscall.ENOSPC}, quiet)
	log.Record(t.Context(), "on-a-full-disk", nil)
	log.Use(nil, quiet)
	log.Record(t.Context(), "without-a-file", nil)
	if !first.closed {
		t.Error("a file that was replaced is still open")
	}
	for action, want := range map[string]int{"kill": 0, "on-a-full-disk": 1, "without-a-file": 1} {
		if strings.Count(mainLines.String(), action) != want {
			t.Errorf("want %d lines of %s in the main log:\n%s", want, action, &mainLines)
		}
	}
}

func expectUsers(t *testing.T, clients *OldClients, want ...string) {
	t.Helper()
	var users []string
	for _, client := range clients.List() {
		users = append(users, client.User)
	}
	if !slices.Equal(users, want) {
		t.Errorf("the list has %q, want %q", users, want)
	}
}

func TestOldClientsAreListedFor45Days(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clients OldClients
		clients.Saw("ann", hrpc.IPC7)
		clients.Saw("bob", hrpc.IPC8)
		clients.Saw("cyd", hrpc.IPC9)
		time.Sleep(45 * 24 * time.Hour)
		clients.Saw("bob", hrpc.IPC8)
		expectUsers(t, &clients, "bob", "ann")
		time.Sleep(time.Second)
		expectUsers(t, &clients, "bob")

		for i := range maxOldClients {
			clients.Saw(strconv.Itoa(i), hrpc.IPC7)
		}
		time.Sleep(time.Second)
		clients.Saw("bob", hrpc.IPC8)
		if list := clients.List(); len(list) != maxOldClients || list[0].User != "bob" {
			t.Errorf("a full list has %d entries, and begins with %v", len(list), list[0])
		}
	})
}

func TestOldClientsAreSharedThroughTheJournal(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		start := func(clients *OldClients) func() {
			defer synctest.Wait()
			return wait.InBackground(site.Ctx, func(ctx context.Context) { clients.Run(ctx, site.Journal) })
		}
		var one, other OldClients
		stopOne := start(&one)
		defer start(&other)()
		one.Saw("ann", hrpc.IPC7)
		other.Saw("bob", hrpc.IPC7)
		stopOne() // it stores what it has seen before it ends
		time.Sleep(oldClientsEvery + time.Second)
		expectUsers(t, &other, "ann", "bob")
	})
}

type memoryStore struct {
	list     []api.OldClient
	writeErr error
}

func (s *memoryStore) Get(context.Context) ([]api.OldClient, bool, error) { return s.list, true, nil }

func (s *memoryStore) PutUntil(_ context.Context, list []api.OldClient, _ time.Time) error {
	if s.writeErr == nil {
		s.list = list
	}
	return s.writeErr
}

func TestALaterVisitIsStoredAfterAFailedWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clients OldClients
		store := &memoryStore{}
		clients.Saw("ann", hrpc.IPC7)
		clients.sync(t.Context(), store)

		time.Sleep(time.Hour)
		clients.Saw("ann", hrpc.IPC7)
		store.writeErr = syscall.ENOSPC
		clients.sync(t.Context(), store)
		store.writeErr = nil
		clients.sync(t.Context(), store)
		if len(store.list) != 1 || !store.list[0].LastSeen.Equal(time.Now()) {
			t.Errorf("the store has %v, want ann at %v", store.list, time.Now())
		}
	})
}
