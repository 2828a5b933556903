package cluster

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/network"
)

// readConf asks for XML, the one form that every release serves.
func (w webClient) readConf(ctx context.Context, web string) (*hadoopconf.Conf, error) {
	if web == "" {
		return nil, errors.New("no web address")
	}
	body, err := w.getOK(ctx, web+"/conf", "application/xml")
	if err != nil {
		return nil, err
	}
	return hadoopconf.Parse("its answer", body)
}

// learnSettings keeps the last page that was read, so that a web side which is slow to start leaves no AM unpinned.
func (s *Session) learnSettings(ctx context.Context, p *Profile, served *hadoopconf.Conf) {
	config := s.cluster.settings.Load()
	if earlier := s.cluster.Profile(); served == nil && earlier != nil {
		served = earlier.served
	}
	p.served, p.local, p.RMs = served, config.Conf, nil
	host, _, _ := net.SplitHostPort(s.Address)
	for _, conf := range []*hadoopconf.Conf{served, config.Conf} {
		if conf != nil && len(p.RMs) == 0 && (conf == config.Conf || conf.Get("yarn.resourcemanager.scheduler.address") != "") {
			p.RMs, _ = conf.ResourceManagers(host) // with none, the operator is warned
		}
	}
	if len(config.RPC) == 0 && len(p.RMs) > 0 { // the pair may have a new member
		s.cluster.learnRMs(ctx, config, slices.Clone(p.RMs))
	}
	if len(config.Scheduler) > 0 {
		found := p.RMs
		clients := config.rpcAddresses()
		p.RMs = nil
		for i, address := range config.Scheduler {
			rm := hadoopconf.RM{RPC: clients[i%len(clients)], Scheduler: address}
			if len(found) > 0 {
				rm.Web = found[i%len(found)].Web
				rm.Admin = found[i%len(found)].Admin
			}
			p.RMs = append(p.RMs, rm)
		}
	}
	if active := s.indexIn(p.RMs); active > 0 {
		p.RMs[0], p.RMs[active] = p.RMs[active], p.RMs[0]
	}
}

// indexIn finds the session's RM in a list, or returns -1.
func (s *Session) indexIn(rms []hadoopconf.RM) int {
	if i := slices.IndexFunc(rms, func(rm hadoopconf.RM) bool { return rm.RPC == s.Address }); i >= 0 {
		return i
	}
	// The cluster may call its hosts otherwise than the gateway does.
	host := hostOf(s.Address)
	return slices.IndexFunc(rms, func(rm hadoopconf.RM) bool {
		return strings.HasPrefix(rm.RPC, host+".") || strings.HasPrefix(host, hostOf(rm.RPC)+".")
	})
}

// RMsOf returns the RMs that one of the cluster's NMs names, the active one first. It returns nil unless this RM is
// among them, since an NM needs no client or scheduler address, and its settings may have only the defaults.
func (s *Session) RMsOf(ctx context.Context, node *hadoopconf.Conf) []hadoopconf.RM {
	rms, _ := node.ResourceManagers("")
	active := s.indexIn(rms)
	if active < 0 {
		return nil
	}
	// A firewall may keep the gateway from that port. Only a refusal shows that the scheduler is on another.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := network.Dial(ctx, "tcp", rms[active].Scheduler)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	} else if err == nil {
		_ = conn.Close()
	}
	rms[0], rms[active] = rms[active], rms[0]
	return rms
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address)
	return host
}

// Setting returns one of the cluster's keys, or "".
func (p *Profile) Setting(key string) (value string) {
	for _, conf := range []*hadoopconf.Conf{p.served, p.local} {
		if conf != nil {
			value = cmp.Or(value, conf.Get(key))
		}
	}
	return value
}

// NodeSettings reads the /conf page of the NM at a host and port that the RM has reported.
func (s *Session) NodeSettings(ctx context.Context, address string) (*hadoopconf.Conf, error) {
	if _, _, err := net.SplitHostPort(address); err != nil || strings.ContainsAny(address, "/?#@") {
		return nil, errors.New("it has no web address")
	}
	scheme := "http://"
	if strings.EqualFold(s.Profile().Setting("yarn.http.policy"), "HTTPS_ONLY") {
		scheme = "https://"
	}
	return s.web().readConf(ctx, scheme+address)
}
