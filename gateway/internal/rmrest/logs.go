package rmrest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/yarn"
)

const logsRoute = "/jobs/{id}/logs"

// LogsPath leads to the logs of a job's latest AM. Only a request for it makes the gateway ask the RM where they are.
func LogsPath(id yarn.AppID) string { return strings.Replace(logsRoute, "{id}", id.String(), 1) }

func (r *request) redirectToLogs() error {
	id, err := r.id()
	if err != nil {
		return r.redirectToConsole(r.PathValue("id"))
	}
	attempts := r.attemptsFromPage(id)
	if attempts == nil {
		attempts, _ = r.attemptsFromRPC(id) // the console says what to do if no link is found
	}
	slices.SortFunc(attempts, func(a, b attemptInfo) int { return cmp.Compare(b.ID, a.ID) })
	for _, attempt := range attempts {
		if logs := Link(strings.TrimPrefix(attempt.LogsLink, "//")); logs != "" {
			http.Redirect(r.w, r.Request, logs, http.StatusFound)
			return nil
		}
	}
	http.Redirect(r.w, r.Request, "/jobs/"+id.String()+"?logs=none", http.StatusFound)
	return nil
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
