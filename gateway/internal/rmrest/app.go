package rmrest

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

var (
	appForm      = webdoc.Form{Root: "app"}
	stateForm    = webdoc.Form{Root: "appstate", Bare: true}
	queueForm    = webdoc.Form{Root: "appqueue", Bare: true}
	priorityForm = webdoc.Form{Root: "applicationpriority", Bare: true}
	timeoutForm  = webdoc.Form{Root: "timeout"}
)

// A shownApp is an application as its RM has encoded it. Few need to be decoded.
type shownApp struct {
	clientrm.Sighting
	form    webdoc.List
	encoded []byte
}

func sight(form webdoc.List, encoded []byte) (app shownApp, err error) {
	app = shownApp{form: form, encoded: encoded}
	app.ID, err = yarn.ParseID(form.Word(encoded, "id"))
	app.State = yarnpb.YarnApplicationState(yarnpb.YarnApplicationState_value[form.Word(encoded, "state")])
	app.HadAM = func() bool { return bytes.Contains(encoded, []byte("amContainerLogs")) }
	app.Queue = func() string { return form.Word(encoded, "queue") }
	return app, err
}

// decoded is nil if the application cannot be read.
func (a shownApp) decoded() *webdoc.Node {
	app, _ := a.form.Read(a.encoded)
	return app
}

func (a shownApp) amended(amendment clientrm.Amendment) []byte {
	if amendment == (clientrm.Amendment{}) {
		return a.encoded
	}
	app := a.decoded()
	if app == nil {
		return a.encoded
	}
	amend(app, amendment)
	return a.form.Encode(app)
}

func amend(app *webdoc.Node, amendment clientrm.Amendment) {
	if amendment.Accepted {
		app.Set("state", yarnpb.YarnApplicationState_ACCEPTED.String())
	}
	if amendment.Queue != "" {
		app.Set("queue", amendment.Queue)
	}
	if amendment.Diagnostics != "" {
		app.Set("diagnostics", strings.TrimSpace(app.Get("diagnostics")+amendment.Diagnostics))
	}
	if record := amendment.Submitted; record != nil {
		app.Set("applicationType", cmp.Or(app.Get("applicationType"), record.Type))
		app.Set("applicationTags", cmp.Or(app.Get("applicationTags"), strings.Join(record.Tags, ",")))
	}
}

// askHome returns the answer of the RM that has the request's application. If it returns none, RPC must answer, and
// so finds the job's record or the right error.
func (r *request) askHome() (own *page, session *cluster.Session, _ error) {
	id, err := r.id()
	if err != nil {
		return nil, nil, err
	}
	home, _ := r.rm.ClientRM.Home(r.Context(), r.user, id)
	if webOf(home) == "" {
		return nil, nil, nil
	}
	if session, _ = r.sessionOf(home); session == nil {
		return nil, nil, nil
	}
	err = r.pass(yarn.GetApplicationReport, func() error {
		ctx, cancel := session.UnlessStalled(r.Context())
		defer cancel()
		own, _ = r.question().ask(ctx, session, listBeginsWithin)
		return nil
	})
	return own, session, err
}

func atHome(fromRPC handler) handler {
	return func(r *request) error {
		own, _, err := r.askHome()
		switch {
		case err != nil:
			return err
		case own != nil && own.isVerdict():
			r.send(own)
			return nil
		}
		r.homeSaid = own
		return fromRPC(r)
	}
}

func (r *request) app() error {
	own, session, err := r.askHome()
	if err != nil {
		return err
	}
	if own != nil && own.isVerdict() && (own.status != http.StatusOK || r.amendPage(own, session)) {
		r.send(own)
		return nil
	}
	report, err := r.report()
	if err != nil {
		return err
	}
	return r.answer(http.StatusOK, appForm, appInfoOf(report))
}

// amendPage edits the RM's page about an application in place. It returns false if the page cannot be read, or if
// the gateway's record overrules it.
func (r *request) amendPage(own *page, session *cluster.Session) bool {
	shown, err := sight(webdoc.List{Format: own.format, Item: appForm.Root}, own.body)
	if err != nil {
		return false
	}
	amendment := r.rm.ClientRM.Amend(r.Context(), session, r.user, shown.Sighting)
	if amendment == (clientrm.Amendment{}) {
		return true
	}
	app, err := appForm.Read(own.format, own.body)
	if err != nil || amendment.Overruled {
		return false
	}
	amend(app, amendment)
	own.body = appForm.Write(own.format, app)
	return true
}

func (r *request) report() (*yarnpb.ApplicationReport, error) {
	id, err := r.id()
	if err != nil {
		return nil, err
	}
	return r.reportOf(id)
}

func (r *request) reportOf(id yarn.AppID) (*yarnpb.ApplicationReport, error) {
	var reply yarnpb.GetApplicationReportResponse
	err := r.call(yarn.GetApplicationReport, &yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()}, &reply)
	if yarn.IsNotFound(err) { // tools look for these words
		_, ours, _ := strings.Cut(err.Error(), yarn.DiagnosticsPrefix)
		message := fmt.Sprintf("java.lang.Exception: app with id: %s not found; %s", id, ours)
		return nil, fail(http.StatusNotFound, "%s", strings.TrimSuffix(message, "; "))
	}
	return reply.GetApplicationReport(), err
}

// fromReport answers with a part of the application's report.
func (r *request) fromReport(status int, form webdoc.Form, pick func(*yarnpb.ApplicationReport) object) error {
	report, err := r.report()
	if err != nil {
		return err
	}
	return r.answer(status, form, pick(report))
}

func stateOf(report *yarnpb.ApplicationReport) object {
	return object{"state": report.GetYarnApplicationState().String()}
}

func (r *request) state() error { return r.fromReport(http.StatusOK, stateForm, stateOf) }

// getQueue goes by the job's report if a cluster maps queues, since its RM's page would not have the client's name.
func (r *request) getQueue() error {
	if slices.ContainsFunc(r.rm.Members.All(), func(m *fleet.Member) bool { return m.Queues().Model.HasMap() }) {
		return r.queue()
	}
	return atHome((*request).queue)(r)
}

func (r *request) queue() error {
	return r.fromReport(http.StatusOK, queueForm, func(report *yarnpb.ApplicationReport) object {
		return object{"queue": report.GetQueue()}
	})
}

func (r *request) priority() error {
	return r.fromReport(http.StatusOK, priorityForm, func(report *yarnpb.ApplicationReport) object {
		return object{"priority": report.GetPriority().GetPriority()}
	})
}

func (r *request) timeouts() error {
	return r.fromReport(http.StatusOK, webdoc.Form{Root: "timeouts"}, func(report *yarnpb.ApplicationReport) object {
		return object{"timeout": []object{lifetimeOf(report)}}
	})
}

func (r *request) timeout() error {
	if err := checkTimeoutType(r.PathValue("type")); err != nil {
		return err
	}
	return r.fromReport(http.StatusOK, timeoutForm, lifetimeOf)
}

func checkTimeoutType(name string) error {
	if !strings.EqualFold(strings.TrimSpace(name), "LIFETIME") {
		return fail(http.StatusBadRequest, "type: %.50q is not one of [LIFETIME]", name)
	}
	return nil
}

// onlyAtHome says why there is no answer to a route that RPC cannot stand in for.
func (r *request) onlyAtHome() error {
	report, err := r.report()
	if err != nil {
		return err
	}
	if r.homeSaid != nil {
		own, err := r.homeSaid.asAnswer(r.PathValue("id"))
		if err == nil {
			r.send(own)
		}
		return err
	}
	if report.GetCurrentApplicationAttemptId().GetAttemptId() <= 0 {
		return fail(http.StatusNotFound, "%s has no attempt yet", r.PathValue("id"))
	}
	return fail(http.StatusBadGateway, "only the job's RM has this page, and its `web` address cannot be asked")
}
