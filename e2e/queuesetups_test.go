package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/schemas"
)

// This file makes up schedulers' settings, and jobs to try on them, for TestJobsLandInTheSameQueue.

var (
	twinUsers   = []string{"alice", "bob", "carol", "dan.d", "erin"}
	twinGroups  = "alice=eng,etl;bob=ops;carol=eng,reports,batch;dan.d=team,adhoc;erin=users"
	leafNames   = []string{"etl", "adhoc", "alice", "bob", "eng", "reports"}
	parentNames = []string{"batch", "team"}
	twinNames   = []string{"job", "nightly", "reports"}
)

// A dice makes seeded choices.
type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

func (d dice) pick(items ...string) string { return items[d.IntN(len(items))] }

// A queueSetup is one RM's made-up queues and rules.
type queueSetup struct {
	dice
	release *schemas.Release
	fair    bool
	options hadoop.Options
	leaves  []string // by path, without "root."
	full    []string // those that take one job, and are to be filled
}

// newQueueSetup takes a kind such as "fair-2.7.7".
func newQueueSetup(d dice, kind string) *queueSetup {
	name, release, _ := strings.Cut(kind, "-")
	s := &queueSetup{dice: d, release: native.Release(release), fair: name == "fair"}
	s.options = hadoop.Options{Release: release, NoNode: true, Capacity: hadoop.Settings{}, Site: hadoop.Settings{
		"hadoop.user.group.static.mapping.overrides": twinGroups,
		"yarn.acl.enable": "true",
	}}
	if s.percent(85) {
		s.leaves = append(s.leaves, "default")
	}
	namesRepeat := s.fair || s.release.Has(schemas.QueuePaths)
	for i, name := range leafNames {
		for _, at := range s.Perm(len(parentNames) + 1) {
			if i > 0 && s.percent(30) {
				break
			}
			s.leaves = append(s.leaves, strings.TrimPrefix(slices.Concat(parentNames, []string{""})[at]+"."+name, "."))
			if !namesRepeat || s.percent(60) {
				break
			}
		}
	}
	if s.fair {
		s.writeFair()
	} else {
		s.writeCapacity()
	}
	return s
}

// children returns the names of the queues under each parent, by the parent's path.
func (s *queueSetup) children() map[string][]string {
	children := map[string][]string{}
	for _, path := range s.leaves {
		parent, leaf, nested := strings.Cut(path, ".")
		if !slices.Contains(children["root"], parent) {
			children["root"] = append(children["root"], parent)
		}
		if nested {
			children["root."+parent] = append(children["root."+parent], leaf)
		}
	}
	return children
}

func (s *queueSetup) set(key, value string) {
	s.options.Capacity["yarn.scheduler.capacity."+key] = value
}

func (s *queueSetup) writeCapacity() {
	children := s.children()
	creates := s.release.Has(schemas.ManagedParents) && s.percent(75)
	if creates {
		children["root"] = append(children["root"], "users")
		if s.release.Has(schemas.MappingRules) && s.percent(60) {
			s.set("root.users.auto-queue-creation-v2.enabled", "true")
		} else {
			s.set("root.users.auto-create-child-queue.enabled", "true")
			s.set("root.users.leaf-queue-template.capacity", "10")
		}
	}
	for parent, names := range children {
		s.set(parent+".queues", strings.Join(names, ","))
		for i, name := range names {
			share := 100 / len(names)
			if i == 0 {
				share += 100 % len(names)
			}
			s.set(parent+"."+name+".capacity", strconv.Itoa(share))
		}
	}
	s.set("root.acl_submit_applications", " ")
	s.set("root.acl_administer_queue", " ")
	s.set("root.users.acl_submit_applications", "*")
	for _, path := range s.leaves {
		acl := "*"
		switch roll := s.IntN(100); {
		case roll < 10:
			s.set("root."+path+".state", "STOPPED")
		case roll < 25:
			acl = "alice ops"
		case roll < 35:
			s.set("root."+path+".maximum-applications", "1")
			s.full = append(s.full, path)
		case roll < 45:
			s.set("root."+path+".maximum-allocation-mb", "1024")
		}
		s.set("root."+path+".acl_submit_applications", acl)
	}
	s.set("queue-mappings-override.enable", strconv.FormatBool(s.percent(35)))
	if s.release.Has(schemas.MappingRules) && s.percent(30) {
		s.options.Site["yarn.scheduler.configuration.store.class"] = "memory"
	}
	if s.release.Has(schemas.MappingRules) && s.percent(40) {
		s.writeJSONRules(creates)
	} else {
		s.writeMappings(creates)
	}
}

// target names a leaf as the release's mappings must.
func (s *queueSetup) target() string {
	path := s.pick(s.leaves...)
	leaf := scheduler.LeafName(path)
	sameName := func(other string) bool { return other != path && scheduler.LeafName(other) == leaf }
	if slices.ContainsFunc(s.leaves, sameName) || s.release.Has(schemas.MappingRules) && s.percent(50) {
		return "root." + path
	}
	return leaf
}

func (s *queueSetup) writeMappings(creates bool) {
	var mappings []string
	for range s.IntN(4) {
		if s.percent(75) {
			mappings = append(mappings, "u:"+s.pick(twinUsers...)+":"+s.target())
		} else {
			mappings = append(mappings, "g:"+s.pick("eng", "ops")+":"+s.target())
		}
	}
	if creates && s.percent(70) {
		mappings = append(mappings, "u:%user:users.%user")
	} else if s.percent(35) {
		mappings = append(mappings, "u:%user:"+s.pick("%user", "%primary_group"))
	}
	s.set("queue-mappings", strings.Join(mappings, ","))
	if s.release.Has(schemas.ManagedParents) && s.percent(50) {
		s.options.Capacity[scheduler.PlacementRulesKey+".app-name"] = "nightly:" + s.target()
		s.options.Site[scheduler.PlacementRulesKey] = s.pick("app-name,user-group", "user-group,app-name", "app-name")
	}
}

func (s *queueSetup) writeJSONRules(creates bool) {
	var rules []Doc
	for range 1 + s.IntN(4) {
		rule := []Doc{
			{"type": "user", "matches": "*"},
			{"type": "user", "matches": s.pick(twinUsers...)},
			{"type": "application", "matches": s.pick(twinNames...)},
			{"type": "group", "matches": "eng"},
		}[s.IntN(4)]
		rule["policy"] = s.pick("specified", "specified", "user", "custom", "applicationName", "setDefaultQueue",
			"defaultQueue", "primaryGroup")
		rule["customPlacement"] = s.target()
		rule["value"] = s.target()
		rule["create"] = s.percent(70)
		rule["fallbackResult"] = s.pick("skip", "skip", "skip", "placeDefault", "reject")
		if creates && s.percent(60) {
			rule["parentQueue"] = s.pick("users", "root.users")
		}
		rules = append(rules, rule)
	}
	text, _ := json.Marshal(Doc{"rules": rules})
	s.set("mapping-rule-format", "json")
	s.set("mapping-rule-json", string(text))
}

func (s *queueSetup) writeFair() {
	const prefix = "yarn.scheduler.fair."
	s.options.Site["yarn.resourcemanager.scheduler.class"] = fairScheduler
	s.options.Site[prefix+"allow-undeclared-pools"] = strconv.FormatBool(s.percent(60))
	s.options.Site[prefix+"user-as-default-queue"] = strconv.FormatBool(s.percent(50))
	children := s.children()
	var element func(path string) string
	element = func(path string) string {
		inner := ""
		for _, name := range children[path] {
			inner += element(path + "." + name)
		}
		if inner == "" && s.percent(15) {
			inner = "<maxRunningApps>1</maxRunningApps>"
		}
		return fmt.Sprintf("<queue name=%q>%s</queue>", scheduler.LeafName(path), inner)
	}
	file := "<allocations>" + `<queue name="users" type="parent"/>`
	for _, name := range children["root"] {
		file += element("root." + name)
	}
	if s.percent(70) && !s.release.Predates("2.5") {
		file += "<queuePlacementPolicy>" + s.fairPolicy() + "</queuePlacementPolicy>"
	}
	s.options.Allocations = file + "</allocations>"
}

func (s *queueSetup) fairPolicy() (policy string) {
	rules := []string{
		fmt.Sprintf(`<rule name="specified" create="%t"/>`, s.percent(50)),
		`<rule name="user" create="false"/>`,
		s.pick(`<rule name="primaryGroup" create="false"/>`, `<rule name="secondaryGroupExistingQueue"/>`),
		fmt.Sprintf(`<rule name="nestedUserQueue" create="false"><rule name="default" queue=%q/></rule>`,
			s.pick(parentNames...)),
	}
	for i, at := range s.Perm(len(rules)) {
		if at == 0 || i < s.IntN(len(rules)) {
			policy += rules[at]
		}
	}
	// Releases differ on whether this may end a policy, so its parent rule is one that need not apply.
	if s.percent(30) {
		policy += `<rule name="nestedUserQueue"><rule name="default" queue="users" create="false"/></rule>`
	}
	return policy + s.pick(`<rule name="reject"/>`, `<rule name="default"/>`, `<rule name="user"/>`,
		`<rule name="default" queue="`+s.pick(s.leaves...)+`"/>`)
}

// A twinJob is a job in some spelling of some queue.
type twinJob struct {
	user, queue, name string
	memory            int
}

func newTwinJob(d dice, setups []*queueSetup) twinJob {
	job := twinJob{user: d.pick(twinUsers...), name: d.pick(twinNames...), memory: 128}
	path := d.pick(setups[d.IntN(len(setups))].leaves...)
	leaf := scheduler.LeafName(path)
	job.queue = d.pick(
		"default", "default", "default", "root.default", leaf, leaf, leaf, path, path, "root."+path, "root."+path,
		"root."+leaf, d.pick(parentNames...), "root."+d.pick(parentNames...)+"."+leaf, "missing", "root.no.such",
		d.pick("root.users.", "users.")+d.pick(job.user, "bob", "x.y"),
		d.pick(strings.ToUpper(leaf), "root", path+".under", leaf+" ", "root. "+path, "root.."+path, path+".", ""),
	)
	if d.percent(15) {
		job.memory = 2048
	}
	return job
}

func (j twinJob) submission() Doc {
	return Doc{"queue": j.queue, "application_name": j.name, "resource": Doc{"memory": j.memory, "virtual_cores": 1}}
}
