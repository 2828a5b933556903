package rmrest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A stub answers each method with a fixed reply, and keeps the last call of each.
type stub struct {
	replies  map[string]proto.Message
	err      error
	requests map[string][]byte
}

func (s *stub) send(answer handler, method, query, user, body string) *httptest.ResponseRecorder {
	s.requests = map[string][]byte{}
	rm := &RM{Members: &fleet.Set{}}
	rm.Call = func(_ *http.Request, _ auth.User, method string, request []byte) ([]byte, error) {
		s.requests[method] = request
		return yarn.Encode(s.replies[method]), s.err
	}
	ctx := auth.WithCaller(context.Background(), auth.User{Name: user})
	request := httptest.NewRequestWithContext(ctx, method, "/?"+query, strings.NewReader(body))
	request.SetPathValue("id", "application_7_0001")
	recorder := httptest.NewRecorder()
	rm.serve(answer)(recorder, request)
	return recorder
}

func reporting(report *yarnpb.ApplicationReport) *stub {
	reply := &yarnpb.GetApplicationReportResponse{ApplicationReport: report}
	return &stub{replies: map[string]proto.Message{yarn.GetApplicationReport: reply}}
}

func TestAnErrorGetsItsStatus(t *testing.T) {
	for err, want := range map[error]int{
		errors.Join(yarn.ErrUnavailable, yarn.ErrOverRate): http.StatusTooManyRequests,
		yarn.ErrUnavailable:                                        http.StatusServiceUnavailable,
		yarn.Throw(hrpc.RetriableException, "busy"):                http.StatusServiceUnavailable,
		yarn.NotFound(yarn.AppID{}):                                http.StatusNotFound,
		yarn.ErrDenied:                                             http.StatusForbidden,
		yarn.Throw(yarn.Exception, "bob cannot perform operation"): http.StatusForbidden,
		errors.New("bob cannot perform operation"):                 http.StatusInternalServerError,
	} {
		answer := (&stub{err: err}).send((*request).state, http.MethodGet, "", "", "")
		var body struct{ RemoteException exception }
		_ = json.Unmarshal(answer.Body.Bytes(), &body)
		message := err.Error()
		if want == http.StatusNotFound {
			message = "java.lang.Exception: app with id: application_7_0001 not found"
		}
		if answer.Code != want || body.RemoteException.Message != message {
			t.Errorf("%q gives %d %s, want %d", err, answer.Code, answer.Body, want)
		}
	}
}

func filterOf(query string) (*yarnpb.GetApplicationsRequest, error) {
	values, _ := url.ParseQuery(query)
	return (&request{query: values}).readFilter()
}

func TestAQueryBecomesAFilter(t *testing.T) {
	for query, text := range map[string]string{
		"states=running,+new&state=KILLED":    `application_states: [KILLED, RUNNING, NEW]`,
		"applicationTags=A&applicationTags=b": `applicationTags: ["a", "b"]`,
		"user=ann&limit=3&startedTimeBegin=0": `users: "ann" limit: 3 start_begin: 0`,
	} {
		var want yarnpb.GetApplicationsRequest
		if err := prototext.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		if got, err := filterOf(query); err != nil || !proto.Equal(got, &want) {
			t.Errorf("%s gives %v, %v", query, got, err)
		}
	}
	for _, query := range []string{"limit=0", "limit=x", "state=GONE", "startedTimeBegin=2&startedTimeEnd=1"} {
		if _, err := filterOf(query); err == nil || exceptionOf(err).status != http.StatusBadRequest {
			t.Errorf("%s gives %v", query, err)
		}
	}
}

func TestAKillIsOnlyAcceptedUntilItIsComplete(t *testing.T) {
	for _, test := range []struct {
		user, state     string
		completed, sent bool
		want            int
	}{
		{"ann", "KILLED", false, true, http.StatusAccepted},
		{"ann", "KILLED", true, true, http.StatusOK},
		{"ann", "RUNNING", false, false, http.StatusOK},
		{"ann", "FINISHED", false, false, http.StatusBadRequest},
		{"", "KILLED", true, true, http.StatusOK},
	} {
		s := reporting(&yarnpb.ApplicationReport{YarnApplicationState: yarnpb.YarnApplicationState_RUNNING.Enum()})
		s.replies[yarn.ForceKillApplication] = &yarnpb.KillApplicationResponse{IsKillCompleted: &test.completed}
		answer := s.send((*request).kill, http.MethodPut, "", test.user, `{"state": "`+test.state+`"}`)
		if _, sent := s.requests[yarn.ForceKillApplication]; answer.Code != test.want || sent != test.sent {
			t.Errorf("%+v: %d %s; sent: %t", test, answer.Code, answer.Body, sent)
		}
	}
}

func TestABrowserIsSentOnlyToAWebPage(t *testing.T) {
	for tracking, want := range map[string]string{
		"https://rm/proxy": "https://rm/proxy",
		"rm:8088/proxy":    "http://rm:8088/proxy",
		"N/A":              "",
		"ftp://rm/proxy":   "",
	} {
		if got := Link(tracking); got != want {
			t.Errorf("%s leads to %q", tracking, got)
		}
	}
}

func TestAContainersNameGivesItsID(t *testing.T) {
	for _, name := range []string{"container_7_0001_02_000003", "container_e17_7_0001_02_000003"} {
		id, err := parseContainer(name)
		attempt := id.GetAppAttemptId()
		again := containerName(yarn.IDOf(attempt.GetApplicationId()), attempt.GetAttemptId(), id.GetId())
		if err != nil || again != name {
			t.Errorf("%s is %v, %v", name, id, err)
		}
	}
}
