package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kerberos"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Checked is what [Check] found.
type Checked struct {
	Principal string         `json:"principal,omitempty"` // that the KDC has let in
	Warnings  []string       `json:"warnings,omitempty"`
	Clusters  []ClusterCheck `json:"clusters,omitempty"`
}

// A ClusterCheck is what [Check] found at one cluster.
type ClusterCheck struct {
	Name       string   `json:"name"`
	Fault      string   `json:"fault,omitempty"` // why the cluster cannot be used
	ActiveRM   string   `json:"active_rm,omitempty"`
	Release    string   `json:"release,omitempty"`
	DetectedBy string   `json:"detected_by,omitempty"`
	Schema     string   `json:"schema,omitempty"`
	Schedulers []string `json:"schedulers,omitempty"` // where its AMs are pointed
	Missing    []string `json:"missing,omitempty"`    // such as configured resources, without which it takes no job that needs them
	Warnings   []string `json:"warnings,omitempty"`
}

const checkTimeout = 20 * time.Second

// Check reads the settings, logs in, and connects to each cluster as a gateway would. It leaves the state alone, so it can run
// beside a gateway. On Kerberized clusters it tries to act for user, which may be empty. A cluster's fault is in its entry.
func Check(ctx context.Context, options Options, user string) (*Checked, error) {
	settings, err := config.Load(options.flags())
	if err != nil {
		return nil, err
	}
	checked := &Checked{Clusters: make([]ClusterCheck, len(settings.Clusters))}
	if id := settings.Kerberos.Identity; id != nil {
		defer id.Close()
		asking, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		if err := id.LogIn(asking); err != nil {
			return nil, fmt.Errorf("%s cannot log in: %w", id, err)
		}
		if checked.Principal = id.String(); settings.Kerberos.Required() && !id.Serves(kerberos.WebService) {
			checked.Warnings = append(checked.Warnings, "the keytab has no HTTP principal, so only the admin token opens the status page and the APIs")
		}
	}
	checked.Warnings = append(checked.Warnings, buildWarnings()...)
	_, port, _ := net.SplitHostPort(settings.Listen)
	advertised := advertisedAddress(settings, port)
	rules := place.NewRules(settings, options.Runtimes...)
	var probes sync.WaitGroup
	for i, c := range settings.Clusters {
		probes.Go(func() {
			check := &checked.Clusters[i]
			check.Name, check.Warnings = c.Name, c.Warnings
			hosts := configuredHosts(c)
			if err := cluster.New(settings, c, cluster.Options{Log: slog.New(slog.DiscardHandler)}).Probe(ctx, func(s *cluster.Session) {
				check.describe(s)
				hosts = append(hosts, hostsOf(ctx, s, settings.User)...)
				if c.Kerberos.Principal != "" {
					check.tryProxying(ctx, s, settings, c, user)
				}
			}); err != nil {
				check.Fault = err.Error()
			}
			if err := unreachableFrom(advertised, hosts...); err != nil && needsAdvertised(settings, c) {
				check.Missing = append(check.Missing, err.Error())
			}
			newDepot(settings, c, rules).check(ctx, check)
		})
	}
	probes.Wait()
	return checked, nil
}

// hostsOf lists the hosts of a cluster's RM and of its live nodes.
func hostsOf(ctx context.Context, s *cluster.Session, user string) []string {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	hosts := []string{hostOf(s.Address)}
	live := &yarnpb.GetClusterNodesRequest{NodeStates: []yarnpb.NodeState{yarnpb.NodeState_NS_RUNNING}}
	nodes, _ := cluster.CallTyped[yarnpb.GetClusterNodesResponse](ctx, s, auth.User{Name: user}, yarn.GetClusterNodes, live) // the RM's host must then do
	for _, node := range nodes.GetNodeReports() {
		hosts = append(hosts, node.GetNodeId().GetHost())
	}
	return hosts
}

func (check *ClusterCheck) describe(s *cluster.Session) {
	profile := s.Profile()
	check.ActiveRM, check.Release, check.DetectedBy = s.Address, profile.Release, string(profile.Source)
	check.Schema, check.Warnings = profile.Adapter.Release().String(), append(profile.Warnings(), check.Warnings...)
	for _, rm := range profile.RMs {
		check.Schedulers = append(check.Schedulers, rm.Scheduler)
	}
}

func (check *ClusterCheck) tryProxying(ctx context.Context, s *cluster.Session, settings *config.Config, c config.Cluster, user string) {
	own := settings.Kerberos.OwnName
	if theirs := c.Kerberos.RM.Service; theirs != settings.Kerberos.Identity.Service {
		check.Warnings = append(check.Warnings, fmt.Sprintf(
			"its RMs are %s and the gateway is %s, so they cannot renew the HDFS tokens that clients make out to the gateway", theirs, settings.Kerberos.Identity.Service))
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := s.Call(ctx, auth.User{Name: cmp.Or(user, "nobody")}, yarn.GetClusterMetrics, nil, nil)
	refusal, refused := errors.AsType[*hrpc.Error](err)
	key, setting := "hadoop.proxyuser."+own, s.Profile().Setting
	switch limited := setting(key+".users")+setting(key+".groups") != "" && setting(key+".hosts") != ""; {
	case err == nil:
	case !refused && !errors.Is(err, cluster.ErrProxyRefused):
		check.Fault = err.Error()
	case refused && user == "" && limited: // nobody may well be left out on purpose
		check.Warnings = append(check.Warnings, fmt.Sprintf("%s; try a real user with --user", refusal.Text()))
	default:
		check.Fault = fmt.Sprintf("%s; its RMs need %s.hosts, and %[2]s.users or .groups", err, key)
	}
}
