package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/wait"
)

// rediscoverEvery paces the reading of /conf while no RM answers at the addresses that it last gave.
const rediscoverEvery = 2 * time.Second

// A Memory keeps what a web address has told of its cluster's RMs. With it, a gateway finds the second RM
// of a pair even if it starts while the first, the only one that it was given, is down.
type Memory interface {
	Recall(ctx context.Context, webs []string) []hadoopconf.RM
	Remember(ctx context.Context, webs []string, rms []hadoopconf.RM)
}

// rpcAddresses are those of the config, or else those that were discovered.
func (s *settings) rpcAddresses() []string {
	addresses := slices.Clone(s.RPC)
	for _, rm := range s.discoveredRMs() {
		addresses = append(addresses, rm.RPC)
	}
	return addresses
}

func (s *settings) webAddresses() []string {
	addresses := slices.Clone(s.Web)
	for _, rm := range s.discoveredRMs() {
		if !slices.Contains(addresses, rm.Web) {
			addresses = append(addresses, rm.Web)
		}
	}
	return addresses
}

func (s *settings) discoveredRMs() []hadoopconf.RM {
	if found := s.discovered.Load(); found != nil {
		return *found
	}
	return nil
}

// connect finds the active RM. With retry set it goes on until there is one, and tells retry of each failed round.
func (c *Cluster) connect(ctx context.Context, retry func(error)) (*Session, error) {
	s := c.settings.Load()
	if len(s.RPC) > 0 {
		return c.connectToAny(ctx, s.RPC, retry)
	}
	for s.discoveredRMs() == nil {
		// The web address comes first, since its name may have been moved to another cluster.
		err := c.discover(ctx, s)
		if err != nil && c.options.Memory != nil {
			s.discovered.Store(new(c.options.Memory.Recall(ctx, s.Web)))
		}
		if s.discoveredRMs() != nil {
			break
		}
		if retry == nil {
			return nil, err
		}
		retry(err)
		if !wait.For(ctx, pauseAfter(err)) {
			return nil, ctx.Err()
		}
	}

	// An upgrade may move the RMs' ports. This attempt then ends, and Run makes the next with the new ones.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	addresses := s.rpcAddresses()
	go func() {
		for wait.For(ctx, rediscoverEvery) {
			if c.discover(ctx, s) == nil && !slices.Equal(s.rpcAddresses(), addresses) {
				cancel()
			}
		}
	}()
	return c.connectToAny(ctx, addresses, retry)
}

// discover asks each web address in turn, those of the config first. A standby knows of both RMs too.
func (c *Cluster) discover(ctx context.Context, s *settings) error {
	var all error
	for _, address := range s.webAddresses() {
		rms, err := s.web.readRMs(ctx, address)
		if err == nil {
			c.learnRMs(ctx, s, rms)
			return nil
		}
		err = fmt.Errorf("%s: %w", redacted(address), err)
		if all != nil {
			err = fmt.Errorf("%w; %w", all, err)
		}
		all = err
	}
	return all
}

func (c *Cluster) learnRMs(ctx context.Context, s *settings, rms []hadoopconf.RM) {
	if slices.Equal(rms, s.discoveredRMs()) {
		return
	}
	s.discovered.Store(&rms)
	if c.options.Memory != nil {
		c.options.Memory.Remember(ctx, s.Web, rms)
	}
}

// readRMs makes sure of an RM first, since a NodeManager and a NameNode serve a /conf page too.
func (w webClient) readRMs(ctx context.Context, address string) ([]hadoopconf.RM, error) {
	_, err := w.readInfo(ctx, address)
	if errors.As(err, new(wrongAnswer)) {
		return nil, fmt.Errorf("%w, where a ResourceManager would describe its cluster; %s", err, webAdvice)
	}
	if err != nil {
		return nil, err
	}
	conf, err := w.readConf(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("its /conf page cannot be read: %w; set `rpc` or `hadoop_conf` for the cluster", err)
	}
	parsed, _ := url.Parse(address) // it has just answered
	rms, err := conf.ResourceManagers(parsed.Hostname())
	if err != nil {
		return nil, fmt.Errorf("its /conf page gives no client address: %w; set `rpc` for the cluster", err)
	}
	return rms, nil
}
