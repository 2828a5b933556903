package hadoopconf

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"
)

// Allocations is the FairScheduler's allocation file.
type Allocations struct {
	Path   string
	Queues []FairQueue // the root first
	Policy []*PlacementRule
}

// A FairQueue is a queue that an allocation file declares.
type FairQueue struct {
	Path    string // from "root"
	Parent  bool
	Maximum string // maxContainerAllocation, if it has one
}

// A PlacementRule is a rule of a queuePlacementPolicy, with its attributes as they are written.
type PlacementRule struct {
	At                  string // file:line
	Name, Create, Queue string
	Nested              *PlacementRule
}

// Allocations returns nil if the folder has no allocation file.
func (c *Conf) Allocations() (*Allocations, error) {
	path := c.beside(cmp.Or(c.Get("yarn.scheduler.fair.allocation.file"), "fair-scheduler.xml"))
	holder, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	file := &Allocations{Path: path, Queues: []FairQueue{{Path: "root", Parent: true}}}
	for _, top := range holder.children {
		file.addQueues(top, 0)
		if policy := top.child("queuePlacementPolicy"); policy != nil {
			for _, rule := range policy.children {
				file.Policy = append(file.Policy, ruleOf(rule))
			}
		}
	}
	return file, nil
}

// addQueues reads the element of the queue at an index, and those within it.
func (a *Allocations) addQueues(e *element, at int) {
	if maximum := e.child("maxContainerAllocation"); maximum != nil {
		a.Queues[at].Maximum = maximum.text.String()
	}
	for _, child := range e.children {
		if child.Name.Local != "queue" && child.Name.Local != "pool" {
			continue
		}
		name := strings.TrimSpace(child.attribute("name"))
		if at == 0 && strings.EqualFold(name, "root") { // a file may name the root queue, or leave it out
			a.addQueues(child, 0)
			continue
		}
		a.Queues[at].Parent = true
		a.Queues = append(a.Queues, FairQueue{
			Path:   a.Queues[at].Path + "." + name,
			Parent: child.attribute("type") == "parent" || child.child("reservation") != nil,
		})
		a.addQueues(child, len(a.Queues)-1)
	}
}

func ruleOf(e *element) *PlacementRule {
	rule := &PlacementRule{
		At:     e.at,
		Name:   e.attribute("name"),
		Create: e.attribute("create"),
		Queue:  e.attribute("queue"),
	}
	if nested := e.child("rule"); nested != nil {
		rule.Nested = ruleOf(nested)
	}
	return rule
}
