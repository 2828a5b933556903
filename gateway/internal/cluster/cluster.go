// Package cluster keeps the gateway connected to one YARN cluster: it finds the active ResourceManager,
// detects its release, pools connections by user, and starts over when the RM goes away.
package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

const (
	reconnectPause = 250 * time.Millisecond
	// connectGrace is how long calls wait for a first attempt to connect, before they take the cluster for down.
	connectGrace = 2 * time.Second
	// failoverTime is about the longest that a restart or a failover takes.
	failoverTime = 30 * time.Second
)

// Options is what all the clusters of a gateway share.
type Options struct {
	Log       *slog.Logger
	Telemetry *telemetry.Telemetry // may be nil
	// IsOwnTimestamp, if set, recognises the gateway's own ids, and so an address that leads back to it.
	IsOwnTimestamp func(timestamp int64) bool
	Memory         Memory // may be nil
}

// A Cluster is one configured cluster. It is down until Run has connected.
type Cluster struct {
	Name          string
	settings      atomic.Pointer[settings]
	options       Options
	status        atomic.Pointer[status]
	profile       atomic.Pointer[Profile]
	cancelLink    atomic.Pointer[context.CancelCauseFunc]
	needsKerberos atomic.Bool
	answered      atomic.Pointer[time.Time] // when an RM last answered a heartbeat, or else the start
	rules         rulebook
	changed       wait.Signal
}

// A status has either a session, or the reason why there is none.
type status struct {
	session    *Session
	err        error
	since      time.Time // when the RM was lost
	graceUntil time.Time // until then, calls wait for the outcome of connecting
}

// New returns a cluster that is not yet connected.
func New(all *config.Config, c config.Cluster, options Options) *Cluster {
	options.Log = options.Log.With("cluster", c.Name)
	cluster := &Cluster{Name: c.Name, options: options}
	settings := newSettings(all, c)
	cluster.settings.Store(settings)
	cluster.rules.lookups.Groups = cluster.GroupsOf
	files := readingOf(settings.ruleFiles(schemas.Newest()))
	cluster.rules.current.Store(auth.NewRules(settings.rules, files, &cluster.rules.lookups))
	cluster.answered.Store(new(time.Now()))
	cluster.markConnecting()
	return cluster
}

// settings are one cluster's, and a reload replaces them whole. Only the value behind discovered ever changes.
type settings struct {
	config.Cluster
	Catalog *schemas.Catalog
	User    string // for the gateway's own calls
	web     webClient
	own     *config.Kerberos // the gateway's
	rules   auth.Settings
	// discovered has the RMs of a cluster that the config gives only a web address.
	discovered *atomic.Pointer[[]hadoopconf.RM]
}

func newSettings(all *config.Config, c config.Cluster) *settings {
	s := &settings{
		Cluster:    c,
		Catalog:    all.Catalog,
		User:       all.User,
		web:        newWebClient(c.TLS.Loaded, all.Kerberos.Identity, all.User),
		own:        &all.Kerberos,
		rules:      all.RuleSettings(c),
		discovered: &atomic.Pointer[[]hadoopconf.RM]{},
	}
	// Under its short name, the RM would take the gateway to be acting for another user.
	if c.Kerberos.Principal != "" && s.User == s.own.OwnName {
		s.User = s.own.Identity.String()
	}
	return s
}

// linkKey has all the settings that bear on how the RM is reached, or on what it is taken for.
func (s *settings) linkKey() string {
	var local map[string]string
	if s.Conf != nil {
		local = s.Conf.Values()
	}
	key, _ := json.Marshal([]any{ // nothing in it can fail
		s.RPC, s.Web, s.Scheduler, s.Release, s.User, s.Recovery, s.MaxSubmission, s.MaxCompleted, s.Kerberos, local,
		s.Rules, s.rules.Shared,
	})
	return string(key)
}

// Reconfigure applies new settings. It connects anew only if it must.
func (c *Cluster) Reconfigure(all *config.Config, next config.Cluster) {
	before := c.settings.Load()
	after := newSettings(all, next)
	changed := before.linkKey() != after.linkKey()
	if !changed {
		after.discovered = before.discovered
	}
	c.settings.Store(after)
	c.changeRules(func(earlier auth.Reading) auth.Reading { return earlier })
	if cancel := c.cancelLink.Load(); changed && cancel != nil {
		(*cancel)(errors.New("its settings have changed"))
	}
}

// Changed returns a channel that is closed at the next change: an RM is found or lost, stalls or answers again,
// or has a new profile, new rules or another number of nodes.
func (c *Cluster) Changed() <-chan struct{} { return c.changed.Changed() }

func (c *Cluster) setStatus(s *status) {
	c.status.Store(s)
	c.changed.Broadcast()
}

func (c *Cluster) markConnecting() {
	c.setStatus(&status{
		err:        errors.New("no ResourceManager has answered yet"),
		since:      time.Now(),
		graceUntil: time.Now().Add(connectGrace),
	})
}

// Run keeps the cluster connected until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	for ctx.Err() == nil {
		link, cancel := context.WithCancelCause(ctx)
		c.cancelLink.Store(&cancel)
		if address, err := c.link(link); address != "" && ctx.Err() == nil {
			c.options.Log.Warn("lost the ResourceManager", "rm", address, "cause", cmp.Or(context.Cause(link), err))
		}
		cancel(nil)
	}
}

// link connects, and returns the RM's address once that RM is lost.
func (c *Cluster) link(ctx context.Context) (address string, err error) {
	log := c.options.Log
	logged := ""
	session, err := c.connect(ctx, func(err error) {
		c.setStatus(&status{err: err, since: c.status.Load().since})
		if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			log.Warn("cluster is down", "cause", logged)
		}
	})
	if err != nil {
		return "", err
	}
	defer session.close()
	defer c.markConnecting()
	profile := session.Profile()
	session.learnRules(ctx, profile) // before any client's call can reach it
	c.profile.Store(profile)
	c.answered.Store(new(time.Now()))
	c.setStatus(&status{session: session})
	log.Info("cluster is up", "rm", session.Address, "release", profile.Release, "detected_by", profile.Source)
	for _, warning := range profile.Warnings() {
		log.Warn(warning)
	}
	return session.Address, session.monitor(ctx)
}

var errStalled = errors.New("its ResourceManager has stopped answering")

// Err says why the cluster does not answer, or is nil.
func (c *Cluster) Err() error {
	current := c.status.Load()
	if current.session != nil && current.session.stalled() {
		return errStalled
	}
	return current.err
}

// AwaitSession returns the session with the active RM, or an error that wraps [yarn.ErrUnavailable].
// It waits only while a first attempt to connect is under way.
func (c *Cluster) AwaitSession(ctx context.Context) (*Session, error) {
	if session := c.status.Load().session; session != nil {
		return session, nil // nearly every call ends here, and takes no lock
	}
	for {
		changed := c.Changed()
		current := c.status.Load()
		if current.session != nil {
			return current.session, nil
		}
		grace := time.Until(current.graceUntil)
		if grace <= 0 || !wait.ForChange(ctx, changed, grace) {
			return nil, c.unavailable(current.err)
		}
	}
}

// AwaitResponsive is AwaitSession for a caller that has another answer to give if the RM is stalled.
func (c *Cluster) AwaitResponsive(ctx context.Context) (*Session, error) {
	session, err := c.AwaitSession(ctx)
	if err == nil && session.stalled() {
		return nil, c.unavailable(errStalled)
	}
	return session, err
}

// ResponsiveOrNil is AwaitResponsive without any wait. It returns nil if the RM is down or stalled.
func (c *Cluster) ResponsiveOrNil() *Session {
	if session := c.status.Load().session; session != nil && !session.stalled() {
		return session
	}
	return nil
}

// NeedsKerberosConfig tells whether the cluster turned the gateway away for its lack of a ticket.
func (c *Cluster) NeedsKerberosConfig() bool { return c.needsKerberos.Load() }

// BetweenRuns tells whether no RM listens. The next to do so is then a new run, and not one that was only silent.
func (c *Cluster) BetweenRuns() bool { return errors.Is(c.status.Load().err, errNoRM) }

// Answered returns when the cluster last answered a heartbeat. If it never has, that is when it was configured.
func (c *Cluster) Answered() time.Time { return *c.answered.Load() }

// LongDown tells whether the cluster has been down for longer than a restart or a failover takes.
func (c *Cluster) LongDown() bool {
	current := c.status.Load()
	return current.session == nil && time.Since(current.since) > failoverTime
}

// unavailable keeps only the cause's text, so that an RM's exception inside it cannot be taken for an answer.
func (c *Cluster) unavailable(cause error) error {
	return fmt.Errorf("cluster %q is %w: %s", c.Name, yarn.ErrUnavailable, cause.Error())
}

// Profile returns what was last known of the cluster, or nil if it has not been reached yet.
func (c *Cluster) Profile() *Profile { return c.profile.Load() }

// AwaitProfile is Profile, but just after a start it waits for the first attempt to connect.
func (c *Cluster) AwaitProfile(ctx context.Context) *Profile {
	if c.Profile() == nil {
		_, _ = c.AwaitSession(ctx)
	}
	return c.Profile()
}

// Probe connects once, and lets look see the active RM.
func (c *Cluster) Probe(ctx context.Context, look func(*Session)) error {
	session, err := c.connect(ctx, nil)
	if err != nil {
		return err
	}
	defer session.close()
	session.learnRules(ctx, session.Profile())
	c.setStatus(&status{session: session})
	defer c.markConnecting()
	look(session)
	return nil
}
