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
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

const (
	reconnectPause = 250 * time.Millisecond
	// settleTime is how long calls wait for a first attempt to connect, before they take the cluster for down.
	settleTime   = 2 * time.Second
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
	Name       string
	settings   atomic.Pointer[settings]
	options    Options
	status     atomic.Pointer[status]
	profile    atomic.Pointer[Profile]
	cancelLink atomic.Pointer[context.CancelCauseFunc]
	kerberized atomic.Bool
}

type status struct {
	session *Session
	err     error
	since   time.Time // when the RM was lost
	settles time.Time // until then, the outcome of connecting is worth waiting for
}

// New returns a cluster that is not yet connected.
func New(all *config.Config, c config.Cluster, options Options) *Cluster {
	options.Log = options.Log.With("cluster", c.Name)
	cluster := &Cluster{Name: c.Name, options: options}
	cluster.settings.Store(newSettings(all, c))
	cluster.unsettle()
	return cluster
}

// settings are never changed, only replaced, but for what has been discovered with them.
type settings struct {
	config.Cluster
	Catalog *schemas.Catalog
	User    string // for the gateway's own calls
	web     webClient
	own     *config.Kerberos
	// discovered has the RMs of a cluster that the config gives only a web address.
	discovered *atomic.Pointer[[]hadoopconf.RM]
}

func newSettings(all *config.Config, c config.Cluster) *settings {
	return &settings{
		Cluster: c, Catalog: all.Catalog, User: all.User, own: &all.Kerberos,
		web: newWebClient(c.TLS.Loaded, all.Kerberos.Identity), discovered: &atomic.Pointer[[]hadoopconf.RM]{},
	}
}

// Reconfigure applies new settings. It connects anew only if they bear on how the RM is reached or what it is taken for.
func (c *Cluster) Reconfigure(all *config.Config, next config.Cluster) {
	link := func(s *settings) string {
		served := map[string]string(nil)
		if s.Conf != nil {
			served = s.Conf.Values()
		}
		text, _ := json.Marshal([]any{s.RPC, s.Web, s.Scheduler, s.Release, s.User, s.Recovery, s.MaxSubmission, s.MaxCompleted, s.Kerberos, served}) // nothing in it can fail
		return string(text)
	}
	after := newSettings(all, next)
	before := c.settings.Load()
	changed := link(before) != link(after)
	if !changed {
		after.discovered = before.discovered
	}
	c.settings.Store(after)
	if cancel := c.cancelLink.Load(); changed && cancel != nil {
		(*cancel)(errors.New("its settings have changed"))
	}
}

func (c *Cluster) unsettle() {
	c.status.Store(&status{err: errors.New("no ResourceManager has answered yet"), since: time.Now(), settles: time.Now().Add(settleTime)})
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

// link connects, and returns the RM's address once that is lost.
func (c *Cluster) link(ctx context.Context) (address string, err error) {
	log, reported := c.options.Log, ""
	session, err := c.connect(ctx, func(err error) {
		c.status.Store(&status{err: err, since: c.status.Load().since})
		if err.Error() != reported && ctx.Err() == nil {
			reported = err.Error()
			log.Warn("cluster is down", "cause", reported)
		}
	})
	if err != nil {
		return "", err
	}
	defer session.close()
	defer c.unsettle()
	profile := session.Profile()
	c.profile.Store(profile)
	c.status.Store(&status{session: session})
	log.Info("cluster is up", "rm", session.Address, "release", profile.Release, "detected_by", profile.Source)
	for _, warning := range profile.Warnings() {
		log.Warn(warning)
	}
	return session.Address, session.monitor(ctx)
}

// Err says why the cluster does not answer, or is nil.
func (c *Cluster) Err() error {
	if current := c.status.Load(); current.session == nil {
		return current.err
	} else if current.session.stalled() {
		return errStalled
	}
	return nil
}

var errStalled = errors.New("its ResourceManager has stopped answering")

// AwaitSession returns the connection to the active RM, or an error that wraps [yarn.ErrUnavailable].
func (c *Cluster) AwaitSession(ctx context.Context) (*Session, error) {
	for {
		current := c.status.Load()
		if current.session != nil {
			return current.session, nil
		}
		if ctx.Err() != nil || !time.Now().Before(current.settles) {
			return nil, c.unavailable(current.err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// AwaitResponsive is Session for a caller with something better to do than to wait for a stalled RM.
func (c *Cluster) AwaitResponsive(ctx context.Context) (*Session, error) {
	session, err := c.AwaitSession(ctx)
	if err == nil && session.stalled() {
		return nil, c.unavailable(errStalled)
	}
	return session, err
}

// ResponsiveOrNil is Responsive without any wait. It returns nil if the RM is down or stalled.
func (c *Cluster) ResponsiveOrNil() *Session {
	if session := c.status.Load().session; session != nil && !session.stalled() {
		return session
	}
	return nil
}

// NeedsKerberosConfig tells whether the cluster turned the gateway away for its lack of a ticket.
func (c *Cluster) NeedsKerberosConfig() bool { return c.kerberized.Load() }

// LongDown tells whether the cluster has been down for longer than a restart or a failover takes.
func (c *Cluster) LongDown() bool {
	current := c.status.Load()
	return current.session == nil && time.Since(current.since) > failoverTime
}

func (c *Cluster) unavailable(cause error) error {
	// The cause is only text here: an exception of the RM's inside it must not pass for an answer.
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
	look(session)
	return nil
}
