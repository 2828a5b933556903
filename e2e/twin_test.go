package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/hadoopconf"
)

// A side is one way to reach a cluster: directly, or through a gateway.
type side struct {
	rpc, web string
	files    hadoop.Files // its clients' settings
}

// An observation is what came of doing one thing on one side. Its lines are by aspect, and their order does not count.
type observation struct {
	err error
	// same must be alike on both sides. The gateway may have fewer of noMore, such as warnings, but no other.
	same, noMore map[string][]string
}

// twins compares a gateway with the cluster behind it.
type twins struct{ direct, through side }

// compare does one thing both ways. What works directly must work through the gateway, and look the same.
func (tw twins) compare(t *testing.T, act func(side) observation) (direct, through observation) {
	t.Helper()
	direct = act(tw.direct)
	through = act(tw.through)
	if err := noWorse(direct, through); err != nil {
		t.Error(err)
	}
	return direct, through
}

func noWorse(direct, through observation) (err error) {
	switch {
	case direct.err != nil:
		return nil
	case through.err != nil:
		return fmt.Errorf("it works directly, and fails through the gateway: %w", through.err)
	}
	report := func(aspect, where string, lines, others []string) {
		for _, line := range slices.Compact(slices.Sorted(slices.Values(lines))) {
			if !slices.Contains(others, line) {
				err = errors.Join(err, fmt.Errorf("%s, only %s: %.600s", aspect, where, line))
			}
		}
	}
	for aspect := range direct.same {
		report(aspect, "directly", direct.same[aspect], through.same[aspect])
	}
	for aspect := range through.same {
		report(aspect, "through the gateway", through.same[aspect], direct.same[aspect])
	}
	for aspect := range through.noMore {
		report(aspect, "through the gateway", through.noMore[aspect], direct.noMore[aspect])
	}
	return err
}

func TestTwinsFindEachKindOfDifference(t *testing.T) {
	lines := func(all ...string) map[string][]string { return map[string][]string{"aspect": all} }
	direct := observation{same: lines("a", "b"), noMore: lines("warning")}
	Check(t, noWorse(direct, observation{same: lines("b", "a", "a")}))
	Check(t, noWorse(observation{err: os.ErrInvalid}, direct))
	WantError(t, noWorse(direct, observation{err: os.ErrInvalid}), "fails through the gateway")
	WantError(t, noWorse(direct, observation{same: lines("a", "c")}), "only directly: b", "only through the gateway: c")
	WantError(t, noWorse(direct, observation{same: direct.same, noMore: lines("other")}),
		"only through the gateway: other")
}

// A fleet is production-shaped clusters on one HDFS, behind a gateway that was given only their web addresses.
type fleet struct {
	clusters map[string]*hadoop.Cluster // by release, which is also each one's name
	flags    []string
	gateway  *gate.Gateway
	// files is the one configuration of all the gateway's clients: that of the first cluster, with client-config
	// merged in.
	files hadoop.Files
	first *hadoop.Cluster
}

// fetchFleet gets what startFleet needs, which in a network of its own cannot.
func fetchFleet(t *testing.T, releases ...string) {
	Must(hadoop.FetchHDFS(t.Context()))(t)
	for _, release := range releases {
		Must(hadoop.Install(t.Context(), release))(t)
	}
}

func startFleet(t *testing.T, releases ...string) *fleet {
	files := sharedHDFS(t)
	webHDFS(t, files, "PUT", "/?op=SETPERMISSION&permission=777", "")
	f := &fleet{clusters: map[string]*hadoop.Cluster{}}
	started := make([]<-chan error, len(releases))
	clusters := make([]*hadoop.Cluster, len(releases))
	for i, release := range releases {
		options := hadoop.Production(release, files)
		options.Dir = keptDir(t, "cluster-"+release+"-")
		started[i] = InBackground(func() (err error) {
			clusters[i], err = hadoop.Start(t.Context(), options)
			return err
		})
	}
	var errs error
	for i, release := range releases {
		if err := <-started[i]; err != nil {
			errs = errors.Join(errs, err)
			continue
		}
		t.Cleanup(clusters[i].Stop)
		f.clusters[release] = clusters[i]
		f.flags = append(f.flags, "--cluster", release+"="+clusters[i].Web) // which is the standby's
	}
	Check(t, errs)
	f.first = clusters[0]
	f.gateway = StartWithFlags(t, f.flags...)
	f.files = mergedConfig(t, f.first, f.gateway.Address)
	return f
}

// mergedConfig is a site's files with the output of client-config, given these arguments, merged in.
func mergedConfig(t *testing.T, site *hadoop.Cluster, arguments ...string) hadoop.Files {
	printed := Must(exec.Command(Binary(t), append([]string{"client-config"}, arguments...)...).Output())(t)
	return site.ClientFiles().With(hadoop.Files{
		"yarn-site.xml": Must(hadoopconf.Parse("client-config", printed))(t).Values(),
	})
}

// only has a gateway send every job to one cluster, as an operator would, and so with no change in any job.
func (f *fleet) only(t *testing.T, g *gate.Gateway, release string) {
	for _, name := range slices.Sorted(maps.Keys(f.clusters)) {
		action := "drain"
		if name == release {
			action = "resume"
		}
		Must(Command(t, g, "cluster "+action+" "+name))(t)
	}
}

func (f *fleet) twins(t *testing.T, release string) twins {
	f.only(t, f.gateway, release)
	home := f.clusters[release]
	return twins{
		direct:  side{home.ActiveRM().RPC, home.ActiveRM().Web, home.ClientFiles()},
		through: side{f.gateway.Address, "http://" + f.gateway.Address, f.files},
	}
}

// A job is a framework's, with a pattern for the lines by which it or its client tells its result.
type job struct {
	name      string
	framework hadoop.Framework
	result    string
}

// jobTime bounds a job's client. Without a gateway, some wait for ever.
const jobTime = 150 * time.Second

var (
	complaint = regexp.MustCompile(`(?m)(\b(WARN|ERROR|FATAL)\b|^Exception|^yarngate).*$`)
	trace     = regexp.MustCompile(
		`Picked up JAVA_TOOL_OPTIONS|override final parameter|hadoop-site\.xml found|yarngate: .*`)
	// What differs between any two runs: ids, ports, random names, and the folders of clients and of nodes.
	particular = regexp.MustCompile(
		`-?[0-9a-f]{8}-[0-9a-f-]{27}|\b[0-9a-f]{32}\b|NM_AUX_SERVICE_\w+=(?s:.*)|/nm\d*\b|localhost|-?\d+(\.\d+)*`)
)

func general(lines []string) []string {
	for i, line := range lines {
		lines[i] = particular.ReplaceAllString(line, "#")
	}
	return lines
}

// observe runs a job that is to end on home. It also returns the containers' logs.
func (j job) observe(t *testing.T, s side, home *hadoop.Cluster) (seen observation, logs string) {
	for run := 1; ; run++ {
		launch := hadoop.Launch{Files: s.files, Dir: keptDir(t, "job-"), Timeout: jobTime}
		id, printed, err := j.framework(t.Context(), launch)
		if err == nil {
			err = endsAt(t, s.rpc, id, "APP_SUCCEEDED")
		} else if id != "" { // or it would hold its containers
			_ = Dial(t, s.rpc, "3.4.2", "yarn").Try("forceKillApplication", ByID(id))
		}
		logs = home.Logs(id)
		if samzaTookAPort(logs) && run < maxRuns {
			continue
		}
		result := regexp.MustCompile(j.result).FindAllString(printed+logs, -1)
		if err == nil && (len(result) == 0 || logs == "") {
			err = fmt.Errorf("it printed nothing like %q on this cluster", j.result)
		}
		if err != nil {
			return observation{
				err: fmt.Errorf("%s in %s: %w\n%s", id, filepath.Base(launch.Dir), err, tail(logs, 3000)),
			}, logs
		}
		workers := Must(home.Workers(t.Context(), id))(t)
		return observation{
			same: map[string][]string{"its result": result, "what its workers see": general(workers)},
			noMore: map[string][]string{
				"its client's warnings":    general(complaint.FindAllString(printed, -1)),
				"our traces in containers": trace.FindAllString(logs, -1),
			},
		}, logs
	}
}

// samzaTookAPort finds a fault of Samza's own: its JMX server takes a free port, and then the next one unasked.
func samzaTookAPort(logs string) bool {
	return strings.Contains(logs, "Port already in use") &&
		strings.Contains(logs, "at org.apache.samza.metrics.JmxServer")
}
