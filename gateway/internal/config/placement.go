package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/launchedit"
)

// A Resource is a file that is added to jobs' containers.
type Resource struct {
	Path      string   `yaml:"path"`
	Type      string   `yaml:"type"`
	ClassPath []string `yaml:"classpath"`
}

// A Runtime is a container runtime that the operator defines.
type Runtime struct {
	Name    string            `yaml:"name"`
	When    map[string]string `yaml:"when"`
	Needs   []string          `yaml:"needs"`
	Command []string          `yaml:"command"`
}

// A LargeVariable is moved out of a job's environment, into a file.
type LargeVariable struct {
	Name   string `yaml:"name"`
	Over   Bytes  `yaml:"over"`
	PathIn string `yaml:"path_in"`
}

// RelayModes say when the relay runs in front of an AM.
var RelayModes = []string{"auto", "always", "never"}

// BuiltInRuntimes are Hadoop's own.
var BuiltInRuntimes = []string{"javasandbox", "docker", "runc", "default"}

var (
	attributeName = regexp.MustCompile(`^[\p{L}\p{N}._/+:~@-]+$`)
	plainName     = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	archiveName   = regexp.MustCompile(`(?i)\.(tar|tar\.gz|tgz|zip)$`)
)

// validatePlacement checks what decides where a job goes and how it is launched, and fills in its defaults.
func (c *Config) validatePlacement(f *faults) {
	c.AttributeTypes = lowerKeys(f, "attribute_types", c.AttributeTypes)
	for name, declared := range c.AttributeTypes {
		text := cmp.Or(string(declared), string(constraint.String))
		oneOf(f, "attribute_types."+name, &text, string(constraint.String), string(constraint.Long), string(constraint.Version))
		c.AttributeTypes[name] = constraint.Type(text)
	}
	checkPath(f, "staging", &c.Staging)
	for i := range c.Clusters {
		c.Clusters[i].validatePlacement(f, fmt.Sprintf("clusters[%d]", i), c)
	}
	for i, route := range c.Routes {
		path := fmt.Sprintf("routes[%d]", i)
		if _, err := constraint.Parse(route.Constraint, c.AttributeTypes); err != nil {
			f.add(path+".constraint", "%v", err)
		}
		oneOf(f, path+".relay", &c.Routes[i].Relay, RelayModes...)
		checkAdditions(f, path, route.Env, route.Resources)
	}
	names := slices.Clone(BuiltInRuntimes)
	for i := range c.Runtimes {
		runtime, path := &c.Runtimes[i], fmt.Sprintf("runtimes[%d]", i)
		if !plainName.MatchString(runtime.Name) || slices.Contains(names, strings.ToLower(runtime.Name)) {
			f.add(path+".name", "give a name of letters and digits that is none of %s", strings.Join(names, ", "))
		}
		if names = append(names, strings.ToLower(runtime.Name)); len(runtime.Command) == 0 || strings.Contains(runtime.Command[0], " ") {
			f.add(path+".command", "give the program and its arguments as a list, such as [bwrap, --dev-bind, /, /]")
		}
		checkVariables(f, path+".when", slices.Sorted(maps.Keys(runtime.When))...)
		checkVariables(f, path+".needs", runtime.Needs...)
	}
	for i := range c.LargeVariables {
		variable := &c.LargeVariables[i]
		variable.PathIn = cmp.Or(variable.PathIn, variable.Name+"_FILE")
		checkVariables(f, fmt.Sprintf("large_variables[%d]", i), variable.Name, variable.PathIn)
	}
}

func (c *Cluster) validatePlacement(f *faults, path string, all *Config) {
	c.Weight = cmp.Or(c.Weight, new(1))
	atLeast(f, path+".weight", *c.Weight, 0)
	checkPath(f, path+".staging", &c.Staging)
	if c.Staging = cmp.Or(c.Staging, all.Staging); c.Staging == "" && len(all.LargeVariables) > 0 {
		f.add("large_variables", "their files go under `staging`, and cluster %q has none", c.Name)
	}
	for i, system := range c.Filesystems {
		if !strings.Contains(system, ":/") {
			f.add(fmt.Sprintf("%s.filesystems[%d]", path, i), "%q is not a file system such as hdfs://nn:8020 or file://", system)
		}
	}
	c.Attributes = checkAttributes(f, path+".attributes", c.Attributes, all.AttributeTypes)
	for i, hosts := range c.Hosts {
		at := fmt.Sprintf("%s.hosts[%d]", path, i)
		if c.Hosts[i].Attributes = checkAttributes(f, at+".attributes", hosts.Attributes, all.AttributeTypes); len(hosts.Match) == 0 {
			f.add(at+".match", "give a pattern of host names")
		}
	}
	if f.lines[path+".runtimes"] != 0 && len(c.Runtimes) == 0 {
		f.add(path+".runtimes", "name a runtime, or leave the key out")
	}
	oneOf(f, path+".relay", &c.Relay, RelayModes...)
	checkAdditions(f, path, c.Env, c.Resources)
}

func lowerKeys[M ~map[string]V, V any](f *faults, path string, given M) M {
	lower := M{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, twice := lower[strings.ToLower(name)]; twice {
			f.add(path+"."+name, "it is given twice; names ignore case")
		} else if !attributeName.MatchString(name) {
			f.add(path+"."+name, "an attribute's name has only letters, digits and ._-/")
		}
		lower[strings.ToLower(name)] = given[name]
	}
	return lower
}

func checkAttributes(f *faults, path string, attributes map[string]string, types constraint.Types) map[string]string {
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if err := types.Check(name, attributes[name]); err != nil {
			f.add(path+"."+name, "%v", err)
		}
	}
	return lowerKeys(f, path, attributes)
}

func checkVariables(f *faults, path string, names ...string) {
	for _, name := range names {
		if !launchedit.IsVariable(name) {
			f.add(path, "%q is not a variable's name", name)
			return
		}
	}
}

func checkPath(f *faults, path string, text *string) {
	if *text == "" {
		return
	}
	parsed, err := files.Parse(*text)
	if *text = parsed.String(); err != nil {
		f.add(path, "%v", err)
	}
}

func checkAdditions(f *faults, path string, env map[string]string, resources map[string]Resource) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !launchedit.IsSetting(name) {
			checkVariables(f, path+".env."+name, name)
		}
		if strings.Count(strings.NewReplacer(`\\`, "", `\"`, "").Replace(env[name]), `"`) > 0 {
			f.add(path+".env."+name, `a NodeManager puts the value between double quotes; write each " in it as \"`)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		resource, at := resources[name], path+".resources."+name
		if !plainName.MatchString(name) {
			f.add(at, "a resource's name has only letters, digits and ._-")
		}
		if checkPath(f, at+".path", &resource.Path); resource.Path == "" {
			f.add(at, "give a path")
		}
		if oneOf(f, at+".type", &resource.Type, "file", "archive"); resource.Type == "" && archiveName.MatchString(resource.Path) {
			resource.Type = "archive"
		}
		resources[name] = resource
	}
}
