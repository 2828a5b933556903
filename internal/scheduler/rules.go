package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/schemas"
)

// Rules are a scheduler's settings that move jobs between queues, or limit them across queues.
type Rules struct {
	// Source says where they were read. If it is empty they were not, and the rest is Hadoop's defaults.
	Source string `json:"source,omitempty"`
	Live   bool   `json:"-"` // the running RM has told them

	// Of the CapacityScheduler.
	Mappings        []Mapping `json:"mappings,omitempty"`
	Override        bool      `json:"override,omitempty"` // they apply to a job that names a queue, too
	Foreign         bool      `json:"foreign,omitempty"`  // some rule is a class or a file that cannot be read
	ByTag           bool      `json:"by_tag,omitempty"`   // a job may ask to be placed as another user's
	MaxApplications int       `json:"max_applications,omitempty"`

	// Of the FairScheduler.
	Policy   []FairRule      `json:"policy,omitempty"`
	Declared map[string]bool `json:"declared,omitempty"` // the paths in the allocation file
}

// A Mapping sends some jobs to a queue.
type Mapping struct {
	Type   string `json:"type"`
	Source string `json:"source"` // a user, a group or a job's name; or the variable for one, which matches all
	Target string `json:"target"` // may have variables; empty in a rule that only rejects

	// These count from 3.4 on.
	Creates     bool   `json:"creates,omitempty"`
	Fallback    string `json:"fallback,omitempty"` // what happens if the target is no leaf
	SetsDefault bool   `json:"sets_default,omitempty"`
}

// The types of mapping and the fallbacks, as Hadoop's JSON rules spell them.
const (
	userMapping        = "user"
	groupMapping       = "group"
	applicationMapping = "application"

	skip         = "skip"
	placeDefault = "placeDefault"
	rejectJob    = "reject"
)

// The entries of yarn.scheduler.queue-placement-rules that are Hadoop's own.
const (
	userGroupChain = "user-group"
	appNameChain   = "app-name"
)

func (m Mapping) chain() string {
	if m.Type == applicationMapping {
		return appNameChain
	}
	return userGroupChain
}

// A FairRule is one of a queuePlacementPolicy.
type FairRule struct {
	Name    string    `json:"name"`
	Creates bool      `json:"creates,omitempty"`
	Queue   string    `json:"queue,omitempty"` // of the rule "default"
	Parent  *FairRule `json:"parent,omitempty"`
}

// Settings reads Hadoop's keys.
type Settings interface {
	// Get returns a key's value, trimmed, or nothing.
	Get(key string) string
	// Fail reports a value that Hadoop would reject.
	Fail(key string, err error)
}

const (
	capacityPrefix = "yarn.scheduler.capacity."
	// PlacementRulesKey and the keys that begin with it may stand in capacity-scheduler.xml too.
	PlacementRulesKey = "yarn.scheduler.queue-placement-rules"
	mappingsKey       = capacityPrefix + "queue-mappings"
	appNameKey        = PlacementRulesKey + "." + appNameChain
	formatKey         = capacityPrefix + "mapping-rule-format"
	jsonKey           = capacityPrefix + "mapping-rule-json"
	// JSONFileKey names a file on the RM's host.
	JSONFileKey = jsonKey + "-file"
)

func isTrue(value string) bool { return strings.EqualFold(value, "true") }

func splitList(value, separator string) (items []string) {
	for item := range strings.SplitSeq(value, separator) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// CapacityRules reads the mappings. source names what has all of the scheduler's keys, if anything does. Some may also
// stand in yarn-site.xml, where they show on /conf. jsonFile is the content of the file at [JSONFileKey], or nil.
func CapacityRules(release *schemas.Release, s Settings, source string, jsonFile []byte) Rules {
	r := Rules{
		Source:   source,
		Override: isTrue(s.Get(mappingsKey + "-override.enable")),
		ByTag:    isTrue(s.Get("yarn.resourcemanager.application-tag-based-placement.enable")),
	}
	if !release.Has(schemas.QueueMappings) {
		return r
	}
	chains := splitList(s.Get(PlacementRulesKey), ",")
	// 3.1 and 3.2 always end with the users' mappings, and 3.4 takes either name for both.
	alwaysUsers := release.Has(schemas.ManagedParents) && !release.Has(schemas.QueuePaths)
	if len(chains) == 0 || alwaysUsers && !slices.Contains(chains, userGroupChain) {
		chains = append(chains, userGroupChain)
	}
	r.Foreign = slices.ContainsFunc(chains, func(chain string) bool {
		return chain != userGroupChain && chain != appNameChain
	})
	if release.Has(schemas.MappingRules) {
		chains = []string{userGroupChain, appNameChain}
		switch format := s.Get(formatKey); format {
		case "", "legacy":
		case "json":
			r.readJSON(s, jsonFile)
			return r
		default:
			s.Fail(formatKey, fmt.Errorf(`%.50q is neither "legacy" nor "json"`, format))
		}
	}
	for _, chain := range chains {
		if chain == userGroupChain {
			r.readUserMappings(s)
		} else if chain == appNameChain && release.Has(schemas.ManagedParents) {
			r.readNameMappings(s)
		}
	}
	return r
}

func (r *Rules) addLegacy(kind, source, target string) {
	r.Mappings = append(r.Mappings,
		Mapping{Type: kind, Source: source, Target: target, Creates: true, Fallback: placeDefault})
}

func (r *Rules) readUserMappings(s Settings) {
	kinds := map[string]string{"u": userMapping, "g": groupMapping}
	for _, text := range splitList(s.Get(mappingsKey), ",") {
		parts := splitList(text, ":")
		if len(parts) != 3 || kinds[parts[0]] == "" {
			s.Fail(mappingsKey, fmt.Errorf("%.100q is neither u:USER:QUEUE nor g:GROUP:QUEUE", text))
			return
		}
		r.addLegacy(kinds[parts[0]], parts[1], parts[2])
	}
}

func (r *Rules) readNameMappings(s Settings) {
	for _, text := range splitList(s.Get(appNameKey), ",") {
		parts := splitList(text, ":")
		if len(parts) != 2 {
			s.Fail(appNameKey, fmt.Errorf("%.100q is not NAME:QUEUE", text))
			return
		}
		r.addLegacy(applicationMapping, parts[0], parts[1])
	}
}

// A jsonRule is a mapping as capacity-scheduler.xml has it from 3.4.
type jsonRule struct {
	Type            string `json:"type"`
	Matches         string `json:"matches"`
	Policy          string `json:"policy"`
	ParentQueue     string `json:"parentQueue"`
	FallbackResult  string `json:"fallbackResult"`
	Create          *bool  `json:"create"`
	Value           string `json:"value"`
	CustomPlacement string `json:"customPlacement"`
}

// underParent has the targets of the policies that heed parentQueue.
var underParent = map[string]string{
	"user":               userVariable,
	"applicationName":    applicationVariable,
	"primaryGroup":       primaryVariable,
	"secondaryGroup":     secondaryVariable,
	"primaryGroupUser":   primaryVariable + "." + userVariable,
	"secondaryGroupUser": secondaryVariable + "." + userVariable,
}

func (r *Rules) readJSON(s Settings, file []byte) {
	key := jsonKey
	text := []byte(s.Get(jsonKey))
	if len(text) == 0 {
		key = JSONFileKey
		text = file
	}
	if len(text) == 0 {
		r.Foreign = r.Foreign || s.Get(JSONFileKey) != ""
		return
	}
	var document struct {
		Rules []jsonRule `json:"rules"`
	}
	if err := json.Unmarshal(text, &document); err != nil {
		s.Fail(key, err)
	}
	for i, rule := range document.Rules {
		mapping, err := rule.mapping()
		if err != nil {
			s.Fail(key, fmt.Errorf("rule %d: %w", i+1, err))
		}
		r.Mappings = append(r.Mappings, mapping)
	}
}

func (j jsonRule) mapping() (Mapping, error) {
	m := Mapping{Type: j.Type, Source: j.Matches, Creates: j.Create == nil || *j.Create, Fallback: j.FallbackResult}
	if m.Fallback == "" {
		m.Fallback = skip
	}
	if m.Type == userMapping && m.Source == "*" {
		m.Source = userVariable
	}
	switch j.Policy {
	case "specified":
		m.Target = specifiedVariable
	case "defaultQueue":
		m.Target = defaultVariable
		m.Creates = false
	case "custom":
		m.Target = j.CustomPlacement
	case "setDefaultQueue":
		m.Target = j.Value
		m.SetsDefault = true
	case "reject":
		m.Fallback = rejectJob
	default:
		m.Target = underParent[j.Policy]
		if m.Target == "" {
			return m, fmt.Errorf("there is no policy %.50q", j.Policy)
		}
		if j.ParentQueue != "" {
			m.Target = j.ParentQueue + "." + m.Target
		}
	}
	switch {
	case !slices.Contains([]string{userMapping, groupMapping, applicationMapping}, m.Type):
		return m, fmt.Errorf("there is no type %.50q", m.Type)
	case !slices.Contains([]string{skip, placeDefault, rejectJob}, m.Fallback):
		return m, fmt.Errorf("there is no fallbackResult %.50q", m.Fallback)
	case m.Source == "":
		return m, errors.New(`it has no "matches"`)
	}
	return m, nil
}

// FairRules reads the placement policy. file is nil if the allocation file is not at hand.
func FairRules(s Settings, file *hadoopconf.Allocations) (Rules, error) {
	isOn := func(key string) bool { return !strings.EqualFold(s.Get("yarn.scheduler.fair."+key), "false") }
	r := Rules{Policy: defaultPolicy(isOn("allow-undeclared-pools"), isOn("user-as-default-queue"))}
	if file == nil {
		return r, nil
	}
	r.Source = file.Path
	r.Declared = map[string]bool{}
	for _, queue := range file.Queues {
		r.Declared[queue.Path] = true
	}
	if len(file.Policy) > 0 {
		r.Policy = nil
	}
	for _, given := range file.Policy {
		rule, err := fairRuleOf(given)
		if err != nil {
			return r, err
		}
		r.Policy = append(r.Policy, *rule)
	}
	return r, nil
}

func fairRuleOf(given *hadoopconf.PlacementRule) (rule *FairRule, err error) {
	known := []string{specifiedRule, userRule, primaryRule, secondaryRule, nestedRule, defaultRule, rejectRule}
	switch {
	case !slices.Contains(known, given.Name):
		return nil, fmt.Errorf("%s: there is no placement rule %.50q", given.At, given.Name)
	case given.Name == nestedRule && given.Nested == nil:
		return nil, fmt.Errorf("%s: the rule %s has no rule within it", given.At, nestedRule)
	}
	rule = &FairRule{Name: given.Name, Creates: given.Create == "" || isTrue(given.Create), Queue: given.Queue}
	if given.Nested != nil {
		rule.Parent, err = fairRuleOf(given.Nested)
	}
	return rule, err
}
