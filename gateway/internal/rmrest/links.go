package rmrest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// ProxyPath and an id lead to what that application serves, as on an RM.
const ProxyPath = "/proxy/"

func webOf(c *cluster.Cluster) string {
	if c == nil || c.Profile() == nil {
		return ""
	}
	return c.Profile().Web()
}

// redirect keeps the request's query, less a token, which is good only here.
func (r *request) redirect(base, path string) error {
	query := r.URL.RawQuery
	if r.query.Has("delegation") || r.query.Has("cluster") && !strings.HasPrefix(r.URL.Path, ProxyPath) {
		kept := maps.Clone(r.query)
		kept.Del("delegation")
		kept.Del("cluster")
		query = kept.Encode()
	}
	target := strings.TrimSuffix(strings.TrimSuffix(base, "/")+path+"?"+query, "?")
	status := http.StatusTemporaryRedirect
	if r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, root) {
		status = http.StatusFound
	}
	http.Redirect(r.w, r.Request, target, status)
	return nil
}

// redirectToConsole shows a job that no cluster has a page for. The console says what is wrong with any other id.
func (r *request) redirectToConsole(id string) error {
	http.Redirect(r.w, r.Request, "/jobs/"+url.PathEscape(id), http.StatusFound)
	return nil
}

// redirectToJob goes by the tracking URL, since a cluster's proxy may stand apart from its RM.
func (r *request) redirectToJob() error {
	id, err := r.id()
	if err != nil {
		return err
	}
	report, err := r.reportOf(id)
	if err != nil {
		return err
	}
	path := r.URL.EscapedPath()
	tracking := Link(report.GetTrackingUrl())
	isOwn := strings.HasPrefix(tracking, r.rm.ClientRM.ProxyURL)
	if proxy, _, found := strings.Cut(tracking, ProxyPath+id.String()); found && !isOwn {
		return r.redirect(proxy, path)
	}
	if home, _ := r.rm.ClientRM.Home(r.Context(), r.user, id); webOf(home) != "" {
		return r.redirect(webOf(home), path)
	}
	if tracking != "" && !isOwn {
		return r.redirect(tracking, "")
	}
	return r.redirectToConsole(id.String())
}

// partName finds the application in the name of an attempt or a container.
var partName = regexp.MustCompile(`^(?:appattempt|container(?:_e\d+)?)(_\d+_\d+)_`)

func (r *request) redirectToHome() error {
	name := r.PathValue("id")
	if found := partName.FindStringSubmatch(r.PathValue("part")); found != nil {
		name = "application" + found[1]
	}
	id, err := yarn.ParseID(name)
	if err != nil {
		return r.redirectToConsole(cmp.Or(name, r.PathValue("part")))
	}
	report, err := r.reportOf(id)
	if err != nil {
		return r.redirectToConsole(name)
	}
	home, _ := r.rm.ClientRM.Home(r.Context(), r.user, id)
	if webOf(home) != "" && home.ResponsiveOrNil() != nil {
		return r.redirect(webOf(home), r.URL.EscapedPath())
	}
	tracking := Link(report.GetTrackingUrl())
	if tracking != "" && !strings.HasPrefix(tracking, r.rm.ClientRM.ProxyURL) {
		return r.redirect(tracking, "")
	}
	return r.redirectToConsole(name)
}

// redirectToPage leads a bookmark to the RM's own page if it is clear which, and else to the console.
func (r *request) redirectToPage() error {
	if c := r.clusters[0]; len(r.clusters) == 1 && webOf(c) != "" && c.ResponsiveOrNil() != nil {
		if _, err := r.sessionOf(c); err != nil {
			return err
		}
		return r.redirect(webOf(c), r.URL.EscapedPath())
	}
	http.Redirect(r.w, r.Request, "/", http.StatusFound)
	return nil
}

// describeClusters gives addresses only to a caller whom the cluster admits.
func (r *request) describeClusters() string {
	var names []string
	for _, c := range r.rm.Members.Clusters() {
		if _, err := c.Rules().Admit(r.Context(), r.user); err == nil && webOf(c) != "" {
			names = append(names, fmt.Sprintf("%s (%s)", c.Name, webOf(c)))
		} else {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, ", ")
}

func (r *request) checkOneRM() error {
	if len(r.clusters) > 1 {
		return fail(http.StatusBadRequest, "%s %.200s is for one RM. Add cluster=NAME to the query, or ask that RM: %s",
			r.Method, r.URL.Path, r.describeClusters())
	}
	return nil
}

// redirectToRM is for what administers an RM. That RM must see who calls, and so the gateway never makes the call.
func (r *request) redirectToRM() error {
	if err := r.checkOneRM(); err != nil {
		return err
	}
	c := r.clusters[0]
	if _, err := r.sessionOf(c); err != nil {
		return err
	}
	if webOf(c) == "" {
		return fmt.Errorf("cluster %q has no `web` address that answers, so %w", c.Name, cluster.ErrNoPages)
	}
	return r.redirect(webOf(c), r.URL.EscapedPath())
}

func (r *request) redirectToNode() error {
	r.narrowToNode(r.PathValue("node"))
	return r.redirectToRM()
}

// narrowToNode chooses the cluster that has a node, if only one has.
func (r *request) narrowToNode(node string) {
	if len(r.clusters) == 1 || node == "" || strings.Contains(node, "/") {
		return
	}
	r.SetPathValue("node", node)
	parts, _ := nodeView.gather(r, question{user: r.user, path: root + "/nodes/" + node, format: webdoc.JSON})
	if len(parts) == 1 {
		r.clusters = []*cluster.Cluster{r.rm.Members.Get(parts[0].cluster).Cluster}
	}
}

// fromOneRM passes on a read whose answers cannot be joined, or that only a later release has.
func (r *request) fromOneRM() error {
	r.narrowToNode(r.query.Get("nodeId"))
	if err := r.checkOneRM(); err != nil {
		return err
	}
	return view{}.serve(r)
}

// Link makes a tracking URL one that a browser can follow, or "". Old RMs leave out the scheme, and an AM may
// register anything.
func Link(tracking string) string {
	if tracking == "" || tracking == yarn.NotAvailable {
		return ""
	}
	if !strings.Contains(tracking, "://") {
		tracking = "http://" + tracking
	}
	parsed, err := url.Parse(tracking)
	if err != nil || parsed.Host == "" || !slices.Contains([]string{"http", "https"}, parsed.Scheme) {
		return ""
	}
	return tracking
}
