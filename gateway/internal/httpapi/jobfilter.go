package httpapi

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/internal/yarn"
)

const maxSearchText = 1000

// states are those that jobs can be listed by. The first three are only those of jobs sent straight to a cluster.
var states = []string{
	"NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "SUCCEEDED", "FAILED", "KILLED", unknownState,
}

// readSearch reads which jobs a request asks for, of those that it may see.
func (a *API) readSearch(r *http.Request) (search journal.Search, err error) {
	query := r.URL.Query()
	text := strings.TrimSpace(query.Get("q"))
	if len(text) > maxSearchText || !utf8.ValidString(text) {
		return search, badField("q", "give at most %d bytes of UTF-8", maxSearchText)
	}
	search.Text = journal.Fold(text)
	search.IsID = idTest(search.Text)
	if search.Since, err = readTime(query, "since"); err != nil {
		return search, err
	}
	if search.Until, err = readTime(query, "until"); err != nil {
		return search, err
	}
	if search.Wanted, err = a.readJobFilter(r); err != nil {
		return search, err
	}
	if search.Limit, err = readLimit(query); err != nil {
		return search, err
	}
	if before := query.Get("before"); before != "" {
		search.Before, err = a.findCursor(r, before)
	}
	return search, err
}

func (a *API) findCursor(r *http.Request, text string) (*journal.Application, error) {
	id, err := parseID(text)
	if err != nil {
		return nil, err
	}
	record, err := a.Journal.Get(r.Context(), id)
	if record == nil && err == nil {
		err = badField("before", "%s is not on record any more; begin again at the first page", id)
	}
	return record, err
}

var (
	// wholeID also finds the application in the id of a MapReduce job, an attempt or a container, and in a link.
	wholeID = regexp.MustCompile(
		`(?:^|(?:application|job|appattempt|attempt|task|container(?:_e\d+)?)_)(\d+)_(\d+)`)
	startOfID = regexp.MustCompile(`^application_(\d*)_?$`)
)

// idTest returns the test for the ids that a search text stands for, or nil. A bare number is a job's own, or its
// cluster timestamp: any part of an id would find every job by the digits of a date.
func idTest(text string) func(yarn.AppID) bool {
	if parts := wholeID.FindStringSubmatch(text); parts != nil {
		if wanted, err := yarn.ParseID("application_" + parts[1] + "_" + parts[2]); err == nil {
			return func(id yarn.AppID) bool { return id == wanted }
		}
	}
	if parts := startOfID.FindStringSubmatch(text); parts != nil {
		return func(id yarn.AppID) bool { return strings.HasPrefix(strconv.FormatInt(id.Timestamp, 10), parts[1]) }
	}
	if number, err := strconv.ParseInt(strings.TrimPrefix(text, "_"), 10, 64); err == nil {
		return func(id yarn.AppID) bool { return int64(id.Number) == number || id.Timestamp == number }
	}
	return nil
}

// readTime returns Unix milliseconds, or 0 if the parameter is not given.
func readTime(query url.Values, name string) (int64, error) {
	text := strings.TrimSpace(query.Get(name))
	if text == "" {
		return 0, nil
	}
	if ago, err := config.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago).UnixMilli(), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		// The plus of a time zone arrives as a space unless it was escaped.
		if at, err := time.Parse(layout, strings.ReplaceAll(text, " ", "+")); err == nil {
			return max(at.UnixMilli(), 1), nil
		}
	}
	return 0, badField(name, "%.50q is neither an age such as 90m or 7d, a day such as 2026-05-31, "+
		"nor a time such as 2026-05-31T14:00:00Z", text)
}

// readChoice returns one of the known words, in whatever case it was given, or "".
func readChoice(query url.Values, name string, known []string, toCase func(string) string) (string, error) {
	word := toCase(strings.TrimSpace(query.Get(name)))
	if word != "" && !slices.Contains(known, word) {
		return "", badField(name, "no %s is called %.50q; the nearest is %s, of %s",
			name, word, spelling.Nearest(word, known), strings.Join(known, ", "))
	}
	return word, nil
}

func (a *API) readJobFilter(r *http.Request) (func(*journal.Application) bool, error) {
	query := r.URL.Query()
	user := strings.TrimSpace(query.Get("user"))
	queue := yarn.ShortQueue(strings.TrimSpace(query.Get("queue")))
	kind := strings.TrimSpace(query.Get("type"))
	cluster := strings.TrimSpace(query.Get("cluster"))
	state, err := readChoice(query, "state", states, strings.ToUpper)
	if err != nil {
		return nil, err
	}
	outcome, err := readChoice(query, "outcome", api.Outcomes, strings.ToLower)
	if err != nil {
		return nil, err
	}
	if cluster != "" {
		if err := a.checkClusterName(r.Context(), cluster, http.StatusBadRequest); err != nil {
			return nil, err
		}
	}
	visible := a.visibleTo(r)
	return func(job *journal.Application) bool {
		return matches(user, job.User) &&
			(queue == "" || a.isInQueue(job, queue)) &&
			(kind == "" || strings.EqualFold(kind, job.Type)) &&
			(cluster == "" || slices.Contains(job.Homes(), cluster)) &&
			(matches(state, stateOf(job)) || strings.EqualFold(state, outcomeOf(job))) &&
			matches(outcome, outcomeOf(job)) &&
			visible(job)
	}, nil
}

// isInQueue takes the client's name for the job's queue, the RM's, and its path, each without "root.".
func (a *API) isInQueue(job *journal.Application, queue string) bool {
	if queue == yarn.ShortQueue(job.Queue) || queue == yarn.ShortQueue(job.NamedQueue) {
		return true
	}
	home := a.Members.Get(job.Cluster)
	return home != nil && queue == yarn.ShortQueue(home.Queues().Model.PathOf(job.Queue))
}

// matches is true of an empty parameter, which filters nothing.
func matches(parameter, value string) bool { return parameter == "" || parameter == value }
