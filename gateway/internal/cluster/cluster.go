// Package cluster keeps the gateway connected to one YARN cluster: it finds the active ResourceManager,
// detects its release, pools connections by user, and starts over when the RM goes away.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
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
	Catalog *schemas.Catalog
	User    string // for the gateway's own calls
	Log     *slog.Logger
	// IsOwnTimestamp, if set, recognises the gateway's own ids, and so an address that leads back to it.
	IsOwnTimestamp func(timestamp int64) bool
}

// A Cluster is one configured cluster. It is down until Run has connected.
type Cluster struct {
	Name       string
	config     config.Cluster
	options    Options
	status     atomic.Pointer[status]
	profile    atomic.Pointer[Profile]
	kerberized atomic.Bool
}

type status struct {
	session *Session
	err     error
	since   time.Time // when the RM was lost
	settles time.Time // until then, the outcome of connecting is worth waiting for
}

// New returns a cluster that is not yet connected.
func New(c config.Cluster, options Options) *Cluster {
	options.Log = options.Log.With("cluster", c.Name)
	cluster := &Cluster{Name: c.Name, config: c, options: options}
	cluster.unsettle()
	return cluster
}

func (c *Cluster) unsettle() {
	c.status.Store(&status{err: errors.New("no ResourceManager has answered yet"), since: time.Now(), settles: time.Now().Add(settleTime)})
}

// Run keeps the cluster connected until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	log := c.options.Log
	for {
		reported := ""
		session, err := c.connect(ctx, func(err error) {
			c.status.Store(&status{err: err, since: c.status.Load().since})
			if err.Error() != reported && ctx.Err() == nil {
				reported = err.Error()
				log.Warn("cluster is down", "cause", reported)
			}
		})
		if err != nil {
			return
		}
		profile := session.Profile()
		c.profile.Store(profile)
		c.status.Store(&status{session: session})
		log.Info("cluster is up", "rm", session.Address, "release", profile.Release, "detected_by", profile.Source)
		for _, warning := range profile.Warnings() {
			log.Warn(warning)
		}
		err = session.monitor(ctx)
		c.unsettle()
		session.close()
		if ctx.Err() != nil {
			return
		}
		log.Warn("lost the ResourceManager", "rm", session.Address, "cause", err)
	}
}

// Session returns the connection to the active RM, or an error that wraps [yarn.ErrUnavailable].
func (c *Cluster) Session(ctx context.Context) (*Session, error) {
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

// Responsive is Session for a caller with something better to do than to wait for a stalled RM.
func (c *Cluster) Responsive(ctx context.Context) (*Session, error) {
	session, err := c.Session(ctx)
	if err == nil && session.stalled() {
		return nil, c.unavailable(errors.New("its ResourceManager has stopped answering"))
	}
	return session, err
}

// Current is Responsive without any wait. It returns nil if the RM is down or stalled.
func (c *Cluster) Current() *Session {
	if session := c.status.Load().session; session != nil && !session.stalled() {
		return session
	}
	return nil
}

// Kerberized tells whether the cluster turned the gateway away for its lack of a ticket.
func (c *Cluster) Kerberized() bool { return c.kerberized.Load() }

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
		_, _ = c.Session(ctx)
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
