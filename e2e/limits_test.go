package e2e

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func numbered(format string, count int) map[string]string {
	names := map[string]string{}
	for i := range count {
		names[fmt.Sprintf(format, i)] = ""
	}
	return names
}

// These are the limits that the tests of their own packages do not show through a running gateway.
func TestRefusalsAtTheLimitsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	r := sharedRealm(t)
	g := inFrontOf(t, r.settings("clients: simple")+"admin_token: "+testToken, startFake(t, "3.4.2"))
	alice := dial(t, g.Address, "3.4.2", "alice")
	alice.submit("", nil)
	_, _, before := holdings(t, g)

	for cause, environment := range map[string]map[string]string{
		"limit of 4096": {"YARNGATE_CONSTRAINT": strings.Repeat("a||", 2000) + "a"}, "limit of 32": {"YARNGATE_CONSTRAINT": strings.Repeat("(", 1000)},
		"limit of 100": {"YARNGATE_AFFINITY": strings.Repeat("tag,", 101)}, "HUGE": {"HUGE": strings.Repeat("x", 200_000)},
		"limit of 16384": {"YARNGATE_AFFINITY": strings.Repeat("t", 17_000)}, "250000": numbered("V%d", 90_000), "variables, over the limit of 10000": numbered("V%d", 10_001),
		"more keys":        {"A": strings.Join(slices.Collect(maps.Keys(numbered("${a.%d}", 10_001))), "")},
		"at most 16777216": {"HUGE": strings.Repeat("x", 17<<20)},
	} {
		wantError(t, alice.try("submitApplication", native.Submission(alice.newID(), environment, nil)), cause)
	}
	old, multiplying := dial(t, g.Address, "2.0.5-alpha", "alice"), strings.Repeat("$YARN_LOCAL_DIRS ", 6000)
	wantError(t, old.try("submitApplication", native.Submission(old.newID(), env{"YARN_LOCAL_DIRS": multiplying, "X": multiplying}, nil)), "the variable X", "limit of 8388608")
	_, err := alice.submitCarrying(nil, nil, slices.Repeat([]*yarnpb.Token{{}}, 10_001)...)
	wantError(t, err, "over the limit of 10000")
	_, err = alice.submitCarrying(nil, nil, slices.Repeat([]*yarnpb.Token{alice.token("", "")}, 21)...)
	wantError(t, err, "more than 20")
	wantError(t, dial(t, g.Address, "3.4.2", strings.Repeat("u", 1025)).try("getClusterMetrics", nil), "at most 1024 bytes")

	get(t, g, "/api/v1/jobs?limit=10001").is(t, http.StatusBadRequest, "from 1 to 10000")
	get(t, g, rest+"/apps?user.name="+strings.Repeat("u", 1025)).is(t, http.StatusBadRequest, "limit of 1024")
	send(t, g, http.MethodPost, "/api/v1/normalize", strings.Repeat(" ", 1<<20+1)).is(t, http.StatusRequestEntityTooLarge, "limit of 1048576")
	send(t, g, http.MethodPost, "/api/v1/explain", strings.Repeat("[", 1<<19)).is(t, http.StatusBadRequest, "max depth")
	conn := must(net.Dial("tcp", g.Address))(t)
	defer conn.Close()
	must(conn.Write([]byte("GET / HTTP/1.1\r\nHost: h\r\nX: " + strings.Repeat("x", 70<<10) + "\r\n\r\n")))(t)
	wantText(t, must(bufio.NewReader(conn).ReadString('\n'))(t), "431")

	alice.submit("", nil)
	if _, _, after := holdings(t, g); after > before+8 {
		t.Errorf("the live heap went from %.0f to %.0f MB", before, after)
	}
}
