package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/schemas"
)

// keys are settings. A test that gives a bad one expects the error in keys["error"].
type keys map[string]string

func (k keys) Get(key string) string      { return k[strings.TrimPrefix(key, capacityPrefix)] }
func (k keys) Fail(key string, err error) { k["error"] = key + ": " + err.Error() }

func releaseOf(t *testing.T, name string) *schemas.Release {
	release, err := schemas.Embedded().Find(name)
	if err != nil {
		t.Fatal(err)
	}
	return release
}

// queuesAt takes paths without "root.". One that ends with ":legacy", ":flexible" or ":" is a parent.
func queuesAt(paths string) (queues []Queue) {
	for word := range strings.FieldsSeq(paths) {
		path, creates, isParent := strings.Cut(word, ":")
		queues = append(queues, Queue{Path: Rooted(path), Parent: isParent, Creates: Creation(creates)})
	}
	return queues
}

// describe gives the path, or "none" or "fatal"; then any other spelling; and "?" if the model cannot tell.
func describe(job Job, answer Answer) string {
	text := cmp.Or(answer.Path, "none")
	if answer.Fatal {
		text = "fatal"
	}
	if answer.Spelling != job.Queue {
		text += " as " + answer.Spelling
	}
	if !answer.Known() {
		text += "?"
	}
	return text
}

// wantAnswers takes jobs as "USER QUEUE", or "USER QUEUE|NAME".
func wantAnswers(t *testing.T, m *Model, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		user, rest, _ := strings.Cut(text, " ")
		queue, name, _ := strings.Cut(rest, "|")
		job := Job{User: user, Queue: queue, Name: name}
		if got := describe(job, m.Resolve(job)); got != want {
			t.Errorf("%s on %s: got %q, want %q", text, m.release, got, want)
		}
	}
}

func capacity(t *testing.T, name, paths string, settings keys) *Model {
	release := releaseOf(t, name)
	rules := CapacityRules(release, settings, "a file", nil)
	if settings["error"] != "" {
		t.Fatal(settings["error"])
	}
	return New(Capacity, release, Layout{queuesAt(paths), rules}, NewHistory())
}

func TestCapacitySpellings(t *testing.T) {
	wantAnswers(t, capacity(t, "2.7.7", "default batch.etl", nil), map[string]string{
		"al default":        "root.default",
		"al root.default":   "root.default as default",
		"al etl":            "root.batch.etl",
		"al batch.etl":      "root.batch.etl as etl",
		"al root.batch.etl": "root.batch.etl as etl",
		"al root.etl":       "none",
		"al batch":          "none",
		"al ETL":            "none",
		"al etl ":           "none",
	})
	wantAnswers(t, capacity(t, "3.3.6", "default batch.etl team.etl team.ml", nil), map[string]string{
		"al root.default":   "root.default",
		"al ml":             "root.team.ml",
		"al etl":            "none",
		"al root.batch.etl": "root.batch.etl",
		"al team.etl":       "root.team.etl as root.team.etl",
		"al root.ml":        "none",
	})
}

func TestCapacityMappings(t *testing.T) {
	const mappings = "u:al:adhoc, g:eng:etl, u:%user:%user"
	for _, release := range []string{"2.7.7", "2.10.2", "3.2.4", "3.3.6", "3.4.2"} {
		unmatched := "root.default?" // these two fall back if the user has no queue
		if release < "3.3" {
			unmatched = "none?"
		}
		m := capacity(t, release, "default adhoc etl bo", keys{"queue-mappings": mappings})
		wantAnswers(t, m, map[string]string{
			"al default": "root.adhoc",
			"al etl":     "root.etl",
			"bo etl":     "root.etl",
			"bo default": "root.bo?", // unless he is in eng
			"cy default": unmatched,
		})
		overriding := keys{"queue-mappings": mappings, "queue-mappings-override.enable": "TRUE"}
		wantAnswers(t, capacity(t, release, "default adhoc etl", overriding), map[string]string{
			"al etl":     "root.adhoc",
			"al missing": "root.adhoc",
		})
	}
	wantAnswers(t, capacity(t, "2.2.0", "default adhoc", keys{"queue-mappings": "u:al:adhoc"}),
		map[string]string{"al default": "root.default"})

	byName := keys{"queue-mappings": "u:al:adhoc", appNameKey: "nightly:etl", PlacementRulesKey: "app-name,user-group"}
	for release, want := range map[string]string{"2.10.2": "root.adhoc", "3.3.6": "root.etl", "3.4.2": "root.adhoc"} {
		wantAnswers(t, capacity(t, release, "default adhoc etl", byName), map[string]string{"al default|nightly": want})
	}
	foreign := keys{PlacementRulesKey: "com.example.Rule"}
	wantAnswers(t, capacity(t, "3.4.2", "default", foreign), map[string]string{"al default": "root.default?"})
}

func TestCapacityCreatesQueues(t *testing.T) {
	mapped := keys{"queue-mappings": "u:%user:users.%user"}
	wantAnswers(t, capacity(t, "3.3.6", "default users:legacy users.bo", mapped), map[string]string{
		"al default":       "root.users.al",
		"al al":            "root.users.al",
		"al bo":            "none",
		"al root.users.al": "none",
	})
	dotted := capacity(t, "3.3.6", "default users:legacy users.a.l", mapped)
	if dotted.PathOf("a.l") != "root.users.a.l" || !slices.Contains(dotted.Names("root.users.a.l"), "a.l") {
		t.Error("the queue of a user with a dot in their name is not known by that name")
	}
	wantAnswers(t, capacity(t, "3.4.2", "default users:flexible users.bo", mapped), map[string]string{
		"a.l default":         "root.users.a_dot_l",
		"al bo":               "root.users.bo",
		"al root.users.x":     "root.users.x",
		"al users.x":          "root.users.x as root.users.x",
		"al root.users.x.y":   "root.users.x.y",
		"al root.users.x.y.z": "none",
		"al root.users. x.y":  "fatal",
		"al root.default.x":   "none",
	})
}

func TestJSONRules(t *testing.T) {
	settings := keys{"mapping-rule-format": "json", "queue-mappings-override.enable": "true", "mapping-rule-json": `
		{"rules": [
			{"type": "user", "matches": "eve", "policy": "reject", "fallbackResult": "skip"},
			{"type": "user", "matches": "*", "policy": "specified", "create": false},
			{"type": "application", "matches": "nightly", "policy": "setDefaultQueue", "value": "root.etl"},
			{"type": "user", "matches": "al", "policy": "user", "parentQueue": "users"},
			{"type": "user", "matches": "bo", "policy": "custom", "customPlacement": "no", "fallbackResult": "reject"},
			{"type": "user", "matches": "*", "policy": "defaultQueue"}]}`}
	wantAnswers(t, capacity(t, "3.4.2", "default etl users:flexible", settings), map[string]string{
		"eve etl":            "none",
		"al etl":             "root.etl",
		"al missing":         "root.users.al",
		"bo default":         "none",
		"cy default":         "root.default",
		"cy default|nightly": "root.etl",
	})
	inFile := keys{"mapping-rule-format": "json", "mapping-rule-json-file": "/on/the/rm.json"}
	wantAnswers(t, capacity(t, "3.4.2", "default", inFile), map[string]string{"al default": "root.default?"})
}

func fair(t *testing.T, name, paths string, policy ...FairRule) *Model {
	layout := Layout{Queues: queuesAt(paths)}
	if policy != nil {
		layout.Rules = Rules{Source: "a file", Policy: policy, Declared: map[string]bool{}}
		for _, queue := range layout.Queues {
			layout.Rules.Declared[queue.Path] = true
		}
	}
	return New(Fair, releaseOf(t, name), layout, nil)
}

func TestFairPolicies(t *testing.T) {
	wantAnswers(t, fair(t, "2.10.2", "default batch.etl"), map[string]string{
		"a.l default":     "root.a_dot_l?",
		"al root.default": "root.default?",
		"al batch.etl":    "root.batch.etl?",
		"al etl":          "root.etl?", // as it would directly
		"al batch":        "none?",
		"al root":         "root.root?",
		"al default.x":    "none?",
	})
	strict := []FairRule{
		{Name: specifiedRule},
		{Name: nestedRule, Parent: &FairRule{Name: defaultRule, Queue: "users"}},
		{Name: rejectRule},
	}
	for _, release := range []string{"2.7.7", "3.4.2"} {
		wantAnswers(t, fair(t, release, "batch.etl users: users.al", strict...), map[string]string{
			"al missing": "root.users.al",
			"bo missing": "none",
			"bo etl":     "root.batch.etl as root.batch.etl",
		})
	}
	byGroup := fair(t, "3.4.2", "default", FairRule{Name: primaryRule}, FairRule{Name: defaultRule})
	wantAnswers(t, byGroup, map[string]string{"al default": "root.default?"})
}

func TestNamesThatEndAnRM(t *testing.T) {
	for release, wants := range map[string][2]string{
		"2.7.7":  {"fatal?", "fatal?"},
		"2.10.2": {"none?", "none?"},
		"3.4.2":  {"none?", "fatal?"},
	} {
		wantAnswers(t, fair(t, release, "default a.b"),
			map[string]string{"al root.default ": wants[0], "al a..c": wants[1], "al a. b": wants[1]})
	}
	planted := New(Fair, releaseOf(t, "2.7.7"), Layout{Queues: []Queue{{Path: "root.a "}}}, nil)
	wantAnswers(t, planted, map[string]string{"al a": "fatal?", "al a.b": "fatal?", "al ab": "root.ab?"})

	// If the file is out of date, the RM would create the queue after all.
	undeclared := fair(t, "2.7.7", "default", FairRule{Name: specifiedRule}, FairRule{Name: defaultRule})
	wantAnswers(t, undeclared, map[string]string{"al root.default ": "root.default as default"})
}

func TestHistoryFillsInForRules(t *testing.T) {
	history := NewHistory()
	m := New(Capacity, releaseOf(t, "2.7.7"), Layout{Queues: queuesAt("default batch.adhoc")}, history)
	job := Job{User: "al", Queue: "default"}
	m.Learn(job, "adhoc")
	m.LearnRejection(Job{User: "al", Queue: "typo"})
	wantAnswers(t, m, map[string]string{
		"al default":       "root.batch.adhoc",
		"al default|other": "root.batch.adhoc",
		"bo default":       "root.default?",
		"al typo":          "none",
		"bo typo":          "none?",
	})
	if others := m.Resolve(Job{User: "bo", Queue: "default"}).Others; len(others) != 1 {
		t.Errorf("another user may be mapped to %v", others)
	}
	if names := m.NamesFor(job); !slices.Equal(names, []string{"default"}) {
		t.Errorf("a route would see %q", names)
	}
	history.SetVersion(Version{Refreshes: 1})
	wantAnswers(t, m, map[string]string{"al default": "root.batch.adhoc?", "al typo": "none?"})
}

func TestHistoryAllowsForMappingsByName(t *testing.T) {
	m := New(Capacity, releaseOf(t, "3.4.2"), Layout{Queues: queuesAt("default etl")}, NewHistory())
	m.Learn(Job{User: "al", Queue: "default", Name: "a"}, "etl")
	wantAnswers(t, m, map[string]string{"al default|a": "root.etl", "al default|z": "root.etl?"})
	m.Learn(Job{User: "al", Queue: "default", Name: "b"}, "etl")
	wantAnswers(t, m, map[string]string{"al default|z": "root.etl"})
	m.Learn(Job{User: "al", Queue: "default", Name: "c"}, "default")
	m.Learn(Job{User: "al", Queue: "default", Name: "d"}, "default")
	wantAnswers(t, m, map[string]string{"al default|z": "root.default?"})
}

func TestOnlyTheRMConfirmsAFile(t *testing.T) {
	m := capacity(t, "3.4.2", "default adhoc", keys{"queue-mappings": "g:eng:adhoc"})
	named := Job{User: "al", Queue: "adhoc"}
	if answer := m.Resolve(named); answer.Basis != Likely {
		t.Errorf("by the file alone: %+v", answer)
	}
	m.Learn(named, "root.adhoc")
	if answer := m.Resolve(named); answer.Basis != Observed {
		t.Errorf("after a job: %+v", answer)
	}
	if answer := m.Resolve(Job{User: "al", Queue: "default"}); len(answer.Others) != 1 {
		t.Errorf("the group's queue is not among the others in %+v", answer)
	}
}

func TestFifoAndUnknownSchedulers(t *testing.T) {
	release := releaseOf(t, "3.4.2")
	wantAnswers(t, New(Fifo, release, Layout{}, nil), map[string]string{"al any": "root.default"})
	unknown := New("unknown", release, Layout{Queues: queuesAt("default")}, nil)
	if answer := unknown.Resolve(Job{Queue: "x"}); unknown != nil || answer.Known() || answer.Spelling != "x" {
		t.Errorf("got %+v", answer)
	}
}
