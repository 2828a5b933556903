package auth

import (
	"fmt"
	"net/netip"
	"os/user"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestNames(t *testing.T) {
	names, err := ParseNames(`
		RULE:[2:$1@$0]([nd]n@LAB)s/.*/hdfs/   RULE:[1:$1@$0](.*@CORP)s/@.*///L
		RULE:[2:$1;$2](.*;admin)s/(.*);admin/$1_root/ RULE:[1:$1@$0](.*@DOTS)s/\.|@DOTS//g
		RULE:[1:$1@$0](.*@KEPT) RULE:[1:$1@$0](.*@GONE)s/.*//
		DEFAULT`, "LAB")
	if err != nil {
		t.Fatal(err)
	}
	for principal, want := range map[string]string{
		"alice":         "alice",
		"alice@LAB":     "alice",
		"rm/host@LAB":   "rm",
		"dn/host@LAB":   "hdfs",
		"dnx/host@LAB":  "dnx",
		"Bob@CORP":      "bob",
		"joe/admin@X":   "joe_root",
		"a.b.c@DOTS":    "abc",
		"alice@OTHER":   "No rules applied",
		"bob/host@CORP": "No rules applied",
		"x@KEPT":        "Non-simple",
		"x@GONE":        "Non-simple",
		"a/b/c@LAB":     `"a/b/c@LAB" is not`,
	} {
		short, err := names.Short(principal)
		if short != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s is %q, %v; want %s", principal, short, err, want)
		}
	}
	for _, bad := range []string{
		"default", "RULE:[1:$1]([)", "RULE:[0:$1]", "RULE:[1:$1]s/(?=a)//", "DEFAULT,DEFAULT",
	} {
		if _, err := ParseNames(bad, ""); err == nil {
			t.Errorf("%s was taken", bad)
		}
	}
}

// The simulated clock stands still while `id` runs, so its time limit cannot pass on a busy machine.
func TestAdmit(t *testing.T) { synctest.Test(t, testAdmit) }

func testAdmit(t *testing.T) {
	const staticGroups = "alice=etl,staff; bob=;mallory=banned"
	self, _ := user.Current()
	group, _ := user.LookupGroupId(self.Gid)
	p, err := NewPolicy(map[string]string{
		"hadoop.proxyuser.oozie.hosts":                    "10.1.0.0/16, 10.2.0.7",
		"hadoop.proxyuser.oozie.groups":                   "etl," + group.Name,
		"hadoop.proxyuser.livy.users":                     "*",
		"hadoop.proxyuser.hue.users":                      "*",
		"hadoop.proxyuser.hue.hosts":                      "*",
		"yarn.resourcemanager.proxyuser.hue.users":        "bob",
		"hadoop.user.group.static.mapping.overrides":      staticGroups,
		"hadoop.security.authorization":                   "true",
		"security.applicationclient.protocol.acl.blocked": "eve banned",
		"security.service.authorization.default.hosts":    "10.0.0.0/8",
	}, "R", "", map[string]Proxy{"hive": {Hosts: []string{"*"}, Users: []string{"alice"}}})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][4]string{
		{"alice@R", "", "10.9.9.9", "alice  <nil>"},
		{"alice", "oozie/host@R", "10.1.2.3", "alice oozie <nil>"},
		{self.Username, "oozie@R", "10.2.0.7", "<nil>"},
		{"alice", "hive@R", "10.9.9.9", "<nil>"},
		{"bob", "hue@R", "10.9.9.9", "<nil>"},
		{"alice", "hue@R", "10.9.9.9", "not allowed to impersonate"},
		{"bob", "oozie@R", "10.1.2.3", "not allowed to impersonate"},
		{self.Uid, "oozie@R", "10.1.2.3", "not allowed to impersonate"},
		{"alice", "bob@R", "10.1.2.3", "not allowed to impersonate"},
		{"alice", "oozie@OTHER", "10.1.2.3", "No rules"},
		{"alice", "oozie@R", "10.3.0.1", "Unauthorized connection"},
		{"alice", "livy@R", "10.3.0.1", "Unauthorized connection"},
		{"eve@R", "", "10.0.0.1", "User eve@R is not authorized"},
		{"mallory@R", "", "10.0.0.1", "is not authorized"},
		{"alice@R", "", "192.0.2.1", "Host 192.0.2.1 is not"},
	} {
		if got := fmt.Sprintln(p.Admit(c[0], c[1], netip.MustParseAddr(c[2]))); !strings.Contains(got, c[3]) {
			t.Errorf("%v gives %s", c, got)
		}
	}
}

func TestGroupsAreLookedUpOnceAndAgainAfterTheyExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int32
		groups := &Groups{lookUp: func(string) membership {
			lookups.Add(1)
			time.Sleep(time.Second)
			return membership{names: []string{"etl"}}
		}}
		acl := ParseACL("bob etl")
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				if !acl.Allows("alice", groups) || !acl.Allows("bob", groups) {
					t.Error("a member was refused")
				}
			})
		}
		callers.Wait()
		if lookups.Load() != 1 {
			t.Errorf("%d lookups for one user", lookups.Load())
		}
		time.Sleep(groupsTTL)
		groups.of("alice")
		if lookups.Load() != 2 {
			t.Error("an expired answer was used")
		}
	})
}

func TestAFullCacheKeepsTheUsersWhoAreActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lookups := map[string]int{}
		groups := &Groups{lookUp: func(user string) membership {
			lookups[user]++
			return membership{}
		}}
		for i := range maxCachedUsers + 10 {
			groups.of("alice")
			groups.of(fmt.Sprint("user", i))
		}
		if lookups["alice"] != 1 || groups.cache.Len() != maxCachedUsers {
			t.Errorf("%d lookups for alice, with %d users cached", lookups["alice"], groups.cache.Len())
		}
	})
}

func TestAFailedLookupRefusesOnlyUntilTheNextSucceeds(t *testing.T) {
	p, err := NewPolicy(map[string]string{
		"hadoop.security.authorization":                   "true",
		"security.applicationclient.protocol.acl.blocked": " banned",
	}, "R", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, fails := range []bool{true, false} {
		p.Groups.lookUp = func(string) membership { return membership{failed: fails} }
		if _, _, err := p.Admit("alice", "", netip.MustParseAddr("10.0.0.1")); (err != nil) != fails {
			t.Errorf("with a lookup that fails (%t): %v", fails, err)
		}
	}
}

func TestDifferencesAreOnlyInRulesForClients(t *testing.T) {
	gateway := map[string]string{"hadoop.security.auth_to_local": "A  B", "hadoop.proxyuser.hue.hosts": "*"}
	cluster := map[string]string{
		"hadoop.security.auth_to_local":             "A\nB",
		"hadoop.proxyuser.gate.hosts":               "*",
		"security.applicationclient.protocol.acl":   "bob",
		"security.applicationclient.protocol.hosts": "10.0.0.0/8",
	}
	want := []string{"hadoop.proxyuser.hue.hosts", "security.applicationclient.protocol.hosts"}
	if got := Differences(gateway, cluster, "gate"); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
