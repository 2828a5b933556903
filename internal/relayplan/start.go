package relayplan

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

//go:embed start.sh
var startSource string

// startScript is without comments and indentation, since every RM stores it with the job.
var startScript = regexp.MustCompile(`(?m)^\s*#.*\n|^\s+`).ReplaceAllString(startSource, "")

// Route is the path at which a gateway serves each build of the relay, under its SHA-256.
const Route = "/relay/"

// How many seconds a container goes on trying to fetch the relay: long enough for a gateway to restart,
// unless the AM may do without it.
const (
	requiredFetchSeconds = 30
	optionalFetchSeconds = 5
)

// hostTypes has bash's names of processors, by Go's.
var hostTypes = map[string]string{
	"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le", "s390x": "s390x", "riscv64": "riscv64",
}

// A Need says when a container starts the relay. Where it is not required, the AM's jars decide.
type Need struct {
	// Required ends the container if the relay cannot be had. Wanted lets the AM go on without it.
	Required, Wanted bool
	// Before and Since are minor lines, as [schemas.Feature.Since] gives them, or 0. An AM of a line before the first,
	// or from the second on, wants the relay.
	Before, Since int
	// OldEngine is set where the only reason to start the relay may be settings that the AM's jars cannot load.
	// The script looks for those whenever it runs, so this field only tells the gateway to add the script.
	OldEngine bool
}

// A Source is where nodes get the relay. Its maps are by Go's name for each processor.
type Source struct {
	// Staged has files for the NM to localize. If there are none, the container fetches a build from Gateway.
	Staged  map[string]launchedit.Resource
	Gateway string
	Hashes  map[string]string
	// Patience replaces the seconds that a fetch may take, if it is set.
	Patience int
}

// Apply hands an AM's container the plan. It returns the script that starts the relay, which must run after the
// agent's.
func (p Plan) Apply(am *yarnpb.ContainerLaunchContext, need Need, source Source) (script string, err error) {
	var text strings.Builder
	text.WriteString("relay= hash=\ncase $HOSTTYPE in\n")
	processors := slices.Sorted(maps.Keys(source.Staged))
	for _, processor := range processors {
		build := source.Staged[processor]
		build.Name = "yarngate-am-" + processor
		if launchedit.HasResource(am, build.Name) {
			return "", fmt.Errorf("the job has a local resource called %s, which is the relay's name", build.Name)
		}
		build.AddTo(am)
		fmt.Fprintf(&text, "%s) relay=%s;;\n", hostTypes[processor], build.Name)
	}
	if len(processors) == 0 {
		processors = slices.Sorted(maps.Keys(source.Hashes))
		for _, processor := range processors {
			fmt.Fprintf(&text, "%s) relay=%s/yarngate-am hash=%s;;\n",
				hostTypes[processor], launchedit.Folder, source.Hashes[processor])
		}
	}
	if len(processors) == 0 {
		return "", errors.New("there is no build of the relay")
	}
	text.WriteString("esac\n")

	patience := optionalFetchSeconds
	if source.Patience > 0 {
		patience = source.Patience
	} else if need.Required {
		patience = requiredFetchSeconds
	}
	host, port, _ := net.SplitHostPort(source.Gateway)
	variables := map[string]any{
		"processors": strings.Join(processors, " and "),
		"host":       host,
		"port":       port,
		"route":      Route,
		"patience":   patience,
		"required":   bit(need.Required),
		"wanted":     bit(need.Wanted),
		"before":     need.Before,
		"since":      need.Since,
		"new_engine": schemas.KeepsRPCEngine.Since(),
		"tokens":     TokenFile,
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		fmt.Fprintf(&text, "%s=%s\n", name, launch.Quote(fmt.Sprint(variables[name])))
	}

	p.Optional = !need.Required
	if p.NeedsPlaceholder {
		p.PlaceholderResource = smallestResource(am)
	}
	packed, err := p.Pack()
	if err != nil {
		return "", err
	}
	launchedit.Set(am, Variable, packed)
	launchedit.Set(am, logDirVariable, "<LOG_DIR>")
	// As locals of a function, these names leave alone any variables of the job's that are spelled the same.
	const locals = "relay hash processors host port route patience required wanted before since new_engine tokens " +
		"logs log plan hadoop old_engine cause"
	return "start() {\nlocal " + locals + "\n" + text.String() + startScript + "}\nstart\n", nil
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// smallestResource picks a placeholder from the AM's own resources, which nodes are known to be able to fetch.
func smallestResource(am *yarnpb.ContainerLaunchContext) *launchedit.Resource {
	var smallest *launchedit.Resource
	for _, entry := range am.GetLocalResources() {
		resource := entry.GetValue()
		if smallest == nil || resource.GetSize() < smallest.Size {
			smallest = &launchedit.Resource{
				Name:      "yarngate-filler",
				URL:       resource.GetResource(),
				Size:      resource.GetSize(),
				Timestamp: resource.GetTimestamp(),
				Private:   true,
			}
		}
	}
	return smallest
}
