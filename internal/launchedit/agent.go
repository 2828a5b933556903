package launchedit

import (
	_ "embed"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// The agent runs in the AM's JVM, and answers Hadoop's own lookups of a few keys. So it does not matter how a framework
// loads its settings. It is small enough to travel in the command, and needs no file system.
//
//go:embed agent/agent.jar
var agentJar []byte

var agentText = sync.OnceValue(func() string { return base64.StdEncoding.EncodeToString(agentJar) })

// AgentSize is how many bytes the agent takes in a command, without its pins.
func AgentSize() int { return len(agentText()) }

// Folder holds all that the gateway and the relay write, within the container's own folder.
const Folder = ".yarngate"

// PinsFile has the [Pins] of an AM, as Java properties. The relay appends its own address, under the key "relay".
const PinsFile = Folder + "/pins"

// ParentVariable is the variable of an AM's launch context that names the job which has submitted it.
const ParentVariable = "YARNGATE_PARENT"

const agentFile = Folder + "/agent.jar"

// Pins are the settings that the agent forces on an AM. They lead it to the cluster that it runs on, whatever its
// own settings say.
type Pins struct {
	// Schedulers has an address for each RM, the active one's first. One with no host is on the AM's own node.
	Schedulers []string
	// Webs has each RM's web address, by which an AM knows its proxy. It may be empty.
	Webs []string
	// Admins has each RM's admin address. It may be empty.
	Admins []string
	// RMs are the cluster's client addresses. A job whose settings name one of them, or none, is given Gateway
	// instead, so that the jobs which it submits are routed like any other. It is given RMs if that is empty, or
	// does not answer.
	RMs     []string
	Gateway string
	// Unusable has addresses that are right only on the gateway's host. They count as none.
	Unusable []string
	// Principal is that of Gateway, if it has one.
	Principal string
	// Application is the job's own id. The agent gives it to the jobs that the AM submits, in [ParentVariable].
	Application string
	// Set has other keys of Hadoop's. An empty value unsets one.
	Set map[string]string
}

var propertyEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

func (p Pins) properties() string {
	var text strings.Builder
	write := func(key, value string) { text.WriteString(key + "=" + propertyEscapes.Replace(value) + "\n") }
	lists := map[string][]string{
		"schedulers":  p.Schedulers,
		"webs":        p.Webs,
		"admins":      p.Admins,
		"rms":         p.RMs,
		"gateway":     {p.Gateway},
		"unusable":    p.Unusable,
		"principal":   {p.Principal},
		"application": {p.Application},
	}
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		if value := strings.Join(lists[key], ","); value != "" {
			write(key, value)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.Set)) {
		write("set."+key, p.Set[key])
	}
	return text.String()
}

// AddAgent has a container's JVM load the agent. It must come before any [Wrap], which hides the command.
// The script that it returns writes the agent's files, and must run first in the container.
func AddAgent(c *yarnpb.ContainerLaunchContext, pins Pins) (script string) {
	// `command -p` finds these programs whatever PATH the job has set.
	script = "command -p mkdir -p " + Folder +
		" && echo " + agentText() + " | command -p base64 -d >" + agentFile +
		" && printf %s " + launch.Quote(pins.properties()) + " >" + PinsFile + " || exit; "
	command := strings.Join(c.GetCommand(), " ")
	if java := javaCommand.FindString(command); java != "" && !hasMoreCommands(command) {
		c.Command = []string{java + "-javaagent:" + agentFile + "=" + PinsFile + " " + command[len(java):]}
		return script
	}
	// The command is a script that may start its JVM anywhere, so the option goes in JAVA_TOOL_OPTIONS. Java prints
	// that variable when it starts, and the agent then takes itself out of it again.
	const option = "-javaagent:$PWD/" + agentFile + "=$PWD/" + PinsFile
	return script + `export JAVA_TOOL_OPTIONS="` + option + `${JAVA_TOOL_OPTIONS:+ $JAVA_TOOL_OPTIONS}"; `
}

// javaCommand is the start of a command that runs Java at once, perhaps after setting variables.
var javaCommand = regexp.MustCompile(`^\s*(\w+=\S*\s+)*(exec\s+)?([\w${}./-]*/)?java\s`)

var redirections = strings.NewReplacer(">&", "", "&>", "")

func hasMoreCommands(command string) bool {
	return strings.ContainsAny(redirections.Replace(strings.TrimSpace(command)), ";&\n")
}
