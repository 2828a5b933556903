package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/loglayout"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/staging"
	"github.com/yarngate/yarngate/internal/kerberos"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Checked is what [Check] found.
type Checked struct {
	Principal string         `json:"principal,omitempty"` // as which the gateway has logged in
	Warnings  []string       `json:"warnings,omitempty"`
	Clusters  []ClusterCheck `json:"clusters,omitempty"`
	// Stranded is what the running gateway says would have nowhere to go under these settings, if anything would.
	Stranded *api.Stranded `json:"stranded,omitempty"`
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
	// Missing has what some jobs need and the cluster lacks, such as a configured resource.
	Missing  []string `json:"missing,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

const checkTimeout = 20 * time.Second

// Check reads the settings, logs in, and connects to each cluster as a gateway would. It leaves the state alone, so it
// can run beside a gateway. On Kerberized clusters it tries to act for user, which may be empty. What is wrong with
// a cluster is in its entry, and is no error.
func Check(ctx context.Context, options Options, user string) (*Checked, error) {
	settings, err := config.Load(options.flags())
	if err != nil {
		return nil, err
	}
	checked := &Checked{Clusters: make([]ClusterCheck, len(settings.Clusters))}
	if id := settings.Kerberos.Identity; id != nil {
		defer id.Close()
		if err := checked.logIn(ctx, &settings.Kerberos); err != nil {
			return nil, err
		}
	}
	checked.Warnings = append(checked.Warnings, staging.Installed().Warnings()...)
	rules := place.NewRules(settings, options.Runtimes...)
	logs := make([]loglayout.Cluster, len(settings.Clusters))
	var probes sync.WaitGroup
	for i, c := range settings.Clusters {
		probes.Go(func() { checked.Clusters[i], logs[i] = checkCluster(ctx, settings, c, rules, user) })
	}
	probes.Wait()
	checked.Warnings = append(checked.Warnings, loglayout.Warnings(logs)...)
	checked.findStranded(ctx, options, settings)
	return checked, nil
}

func (checked *Checked) logIn(ctx context.Context, settings *config.Kerberos) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	id := settings.Identity
	if err := id.LogIn(ctx); err != nil {
		return fmt.Errorf("%s cannot log in: %w", id, err)
	}
	checked.Principal = id.String()
	if settings.Required() && !id.Serves(kerberos.WebService) {
		checked.Warnings = append(checked.Warnings,
			"the keytab has no HTTP principal, so only the admin token opens the console and the APIs")
	}
	return nil
}

func checkCluster(
	ctx context.Context, settings *config.Config, c config.Cluster, rules *place.Rules, user string,
) (ClusterCheck, loglayout.Cluster) {
	check := ClusterCheck{Name: c.Name, Warnings: c.Warnings}
	logs := configuredLogs(settings, c)
	var hosts []string
	connected := quietCluster(settings, c)
	err := connected.Probe(ctx, func(s *cluster.Session) {
		check.describe(s)
		nodes := liveNodes(ctx, s)
		hosts = hostsOf(s, nodes)
		logs = servedLogs(ctx, c, s, nodes)
		check.checkRules(ctx, settings, c, connected, s, user)
		check.checkQueues(ctx, c, connected, s)
	})
	if err != nil {
		check.Fault = err.Error()
	}
	if err := fleet.CheckReach(settings, c, configuredAddress(settings), hosts...); err != nil {
		check.Missing = append(check.Missing, err.Error())
	}
	missing, warnings := staging.NewArea(settings, c, rules.Paths(c.Name), staging.Installed()).Check(ctx)
	check.Missing = append(check.Missing, missing...)
	check.Warnings = append(check.Warnings, warnings...)
	return check, logs
}

// quietCluster is for a command, which tells what it finds in its own words.
func quietCluster(settings *config.Config, c config.Cluster) *cluster.Cluster {
	return cluster.New(settings, c, cluster.Options{Log: slog.New(slog.DiscardHandler)})
}

// configuredAddress is the advertised address of a gateway that may not be running.
func configuredAddress(settings *config.Config) string {
	_, port, _ := net.SplitHostPort(settings.Listen)
	return fleet.AdvertisedAddress(settings, port)
}

func liveNodes(ctx context.Context, s *cluster.Session) []*yarnpb.NodeReport {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	nodes, _ := s.Nodes(ctx, yarnpb.NodeState_NS_RUNNING) // without them, the RM's host and settings must do
	return nodes
}

// hostsOf lists the hosts of a cluster's RM and of its nodes.
func hostsOf(s *cluster.Session, nodes []*yarnpb.NodeReport) []string {
	hosts := []string{cluster.HostOf(s.Address)}
	for _, node := range nodes {
		hosts = append(hosts, node.GetNodeId().GetHost())
	}
	return hosts
}

func (check *ClusterCheck) describe(s *cluster.Session) {
	profile := s.Profile()
	check.ActiveRM = s.Address
	check.Release = profile.Release
	check.DetectedBy = string(profile.Source)
	check.Schema = profile.Adapter.Release().String()
	check.Warnings = append(profile.Warnings(), check.Warnings...)
	for _, rm := range profile.RMs {
		check.Schedulers = append(check.Schedulers, rm.Scheduler)
	}
}
