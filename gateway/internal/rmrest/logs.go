package rmrest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
)

// LogsOf asks a job's RM, as user, where the logs of its latest AM are. It returns "" if the RM does not say.
func (rm *RM) LogsOf(given *http.Request, user auth.User, id yarn.AppID) (_ string, err error) {
	r := &request{Request: given, rm: rm, user: user}
	attempts := r.attemptsFromPage(id)
	if attempts == nil {
		attempts, err = r.attemptsFromRPC(id)
	}
	slices.SortFunc(attempts, func(a, b attemptInfo) int { return cmp.Compare(b.ID, a.ID) })
	for _, attempt := range attempts {
		if logs := Link(strings.TrimPrefix(attempt.LogsLink, "//")); logs != "" {
			return logs, nil
		}
	}
	return "", err
}

// attemptsFromPage asks the RM's web server, which knows an AM's node after its container has ended. RPC does not.
func (r *request) attemptsFromPage(id yarn.AppID) (attempts []attemptInfo) {
	_ = r.pass(yarn.GetApplicationAttempts, func() error {
		home, err := r.rm.ClientRM.Home(r.Context(), r.user, id)
		if webOf(home) == "" {
			return err
		}
		session, err := r.sessionOf(home)
		if err != nil {
			return err
		}
		q := question{user: r.user, path: AppsPath + "/" + id.String() + "/appattempts", format: webdoc.JSON}
		own, err := q.ask(r.Context(), session, aloneWithin)
		if err != nil {
			return err
		}
		var document struct {
			Attempts struct {
				List []attemptInfo `json:"appAttempt"`
			} `json:"appAttempts"`
		}
		err = json.Unmarshal(own.body, &document)
		attempts = document.Attempts.List
		return err
	})
	return attempts
}
