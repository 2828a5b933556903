package place

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
)

// Peers are the applications that a job wants to be with, or away from.
type Peers struct {
	Names    []string          // tags and ids
	IDs      []yarn.AppID      // those of them that are ids
	On       map[string]string // the id of one peer, for each cluster that runs any
	Unplaced string            // the id of a peer that came earlier and has no cluster yet

	tags map[string]bool // the names in lower case, as YARN keeps tags
}

func (r *Request) readPeers() error {
	with, err := r.readList(affinityVariable)
	if err != nil {
		return err
	}
	awayFrom, err := r.readList(antiAffinityVariable)
	if err != nil {
		return err
	}
	r.Affinity = newPeers(with)
	r.AntiAffinity = newPeers(awayFrom)
	for _, name := range with {
		if r.AntiAffinity.hasTag(name) {
			return fmt.Errorf("%.100q is in both %s and %s", name, affinityVariable, antiAffinityVariable)
		}
	}
	return nil
}

func newPeers(names []string) Peers {
	peers := Peers{Names: names, tags: map[string]bool{}}
	for _, name := range names {
		peers.tags[strings.ToLower(name)] = true
		if id, err := yarn.ParseID(name); err == nil {
			peers.IDs = append(peers.IDs, id)
		}
	}
	return peers
}

func (p *Peers) hasTag(tag string) bool { return p.tags[strings.ToLower(tag)] }

// Add notes an application if its id or one of its tags is among the names. cluster is empty for one that is still
// to be placed. Of several peers the greatest id is kept, so that messages do not depend on the order of the calls.
func (p *Peers) Add(id yarn.AppID, tags []string, cluster string) {
	if !slices.Contains(p.IDs, id) && !slices.ContainsFunc(tags, p.hasTag) {
		return
	}
	if cluster == "" {
		p.Unplaced = max(p.Unplaced, id.String())
		return
	}
	if p.On == nil {
		p.On = map[string]string{}
	}
	p.On[cluster] = max(p.On[cluster], id.String())
}

func (e *evaluation) checkAffinity() {
	peers := &e.Affinity
	if len(peers.Names) == 0 || peers.On[e.Cluster] != "" {
		return
	}
	// A job that has the very tag that it names may be the first of its group, with nobody to follow yet.
	startsGroup := len(peers.On) == 0 && slices.ContainsFunc(e.Tags, peers.hasTag)
	switch {
	case peers.Unplaced != "":
		e.wait("may yet get %s, which %s names", peers.Unplaced, affinityVariable)
	case e.Accepted && len(peers.On) == 0:
		// Its peers have ended since it was accepted, so it stays with the clusters that it had then.
		if len(e.LastEligible) > 0 && !slices.Contains(e.LastEligible, e.Cluster) {
			e.exclude("did not run the applications that %s names", affinityVariable)
		}
	case !startsGroup:
		e.exclude("runs no application with the tag or id %.200s, as %s asks",
			strings.Join(peers.Names, " or "), affinityVariable)
		e.mayBeStale = true
	}
}

func (e *evaluation) checkAntiAffinity() {
	peers := &e.AntiAffinity
	if id := peers.On[e.Cluster]; id != "" {
		e.wait("runs %s, which %s names", id, antiAffinityVariable)
	} else if peers.Unplaced != "" {
		e.wait("may yet get %s, which %s names", peers.Unplaced, antiAffinityVariable)
	}
}
