// Package gatewaytest sets up what the tests of the gateway's packages share: a journal, fake RMs and a fleet, on a
// network in memory and under a simulated clock.
package gatewaytest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/memnet"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Log discards its lines.
var Log = slog.New(slog.DiscardHandler)

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A Site is the parts of a gateway that lie below its queue. All that it starts ends with the test.
type Site struct {
	Ctx     context.Context // carries the network
	Journal *journal.Journal
	Fleet   *fleet.Fleet

	// These are set by [Site.Apply].
	Config  *config.Config
	Rules   *place.Rules
	Members *fleet.Set

	t       *testing.T
	folder  string
	network *memnet.Network
}

// Run runs a test under a simulated clock, on a site that has no clusters yet.
func Run(t *testing.T, test func(*testing.T, *Site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &Site{t: t, folder: t.TempDir(), network: memnet.New()}
		s.Ctx = s.network.Context(t.Context())
		var err error
		s.Journal, err = journal.Open(s.Ctx, filepath.Join(s.folder, "state"), Log)
		Check(t, err)
		defer func() { Check(t, s.Journal.Close()) }()
		s.Fleet = fleet.NewFleet(s.Journal, nil, Log, nil)
		defer s.Fleet.Close()
		test(t, s)
	})
}

// StartRM starts a fake RM of a release.
func (s *Site) StartRM(release string) *fakerm.RM {
	rm := fakerm.NewOn(s.network, release)
	s.t.Cleanup(rm.Close)
	Check(s.t, rm.Start())
	return rm
}

// Cluster is an RM's entry in `clusters`, with any more keys in YAML.
func Cluster(name string, rm *fakerm.RM, keys ...string) string {
	own := fmt.Sprintf("name: %s, rpc: [%q], web: [%q], relay: never", name, rm.Address, rm.Web)
	return "{" + strings.Join(append([]string{own}, keys...), ", ") + "}"
}

// Settings loads a config that has these clusters, and no cache of replies.
func (s *Site) Settings(clusters ...string) *config.Config {
	s.t.Helper()
	file := filepath.Join(s.folder, "yarngate.yaml")
	text := "state: state\ncache: {ttl: 0s}\nclusters: [" + strings.Join(clusters, ", ") + "]\n"
	Check(s.t, os.WriteFile(file, []byte(text), 0o600))
	settings, err := config.Load(config.Flags{File: file})
	Check(s.t, err)
	return settings
}

// Apply gives the fleet these clusters, and returns once its members have done all that takes no time.
func (s *Site) Apply(clusters ...string) {
	s.t.Helper()
	s.Config = s.Settings(clusters...)
	s.Rules = place.NewRules(s.Config)
	var err error
	s.Members, err = s.Fleet.Apply(s.Ctx, s.Config, s.Rules, "8032", false)
	Check(s.t, err)
	synctest.Wait()
}

// Record stores a job's record under a new id.
func (s *Site) Record(record journal.Application) yarn.AppID {
	s.t.Helper()
	id, err := s.Journal.NewID(s.Ctx)
	Check(s.t, err)
	record.ID = id
	_, err = s.Journal.Update(s.Ctx, id, func(a *journal.Application) bool {
		*a = record
		return true
	})
	Check(s.t, err)
	return id
}

// Submission is the smallest request that an RM takes, for a job in the queue "default".
func Submission(id yarn.AppID) *yarnpb.SubmitApplicationRequest {
	return &yarnpb.SubmitApplicationRequest{ApplicationSubmissionContext: &yarnpb.ApplicationSubmissionContext{
		ApplicationId:   id.Proto(),
		Queue:           new("default"),
		Resource:        &yarnpb.Resource{Memory: new(int64(1024)), VirtualCores: new(int32(1))},
		AmContainerSpec: &yarnpb.ContainerLaunchContext{Command: []string{"true"}},
	}}
}

// Throw makes a hook under which an RM throws an exception of a class.
func Throw(class string) fakerm.Hook {
	return func(context.Context, fakerm.Call, func() (native.Doc, error)) (native.Doc, error) {
		return nil, yarn.Throw(class, "thrown for a test")
	}
}

// Takes fails the test unless work takes exactly so long on the simulated clock.
func Takes(t testing.TB, want time.Duration, what string, work func()) {
	t.Helper()
	began := time.Now()
	work()
	if took := time.Since(began); took != want {
		t.Errorf("%s took %s, want %s", what, took, want)
	}
}
