package cluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/kerberos"
	"github.com/yarngate/yarngate/internal/network"
)

const (
	restTimeout  = 3 * time.Second
	maxRESTBytes = 16 << 20
)

// A webClient goes only where the config or the cluster says: through no proxy, and after no redirect.
type webClient struct {
	client *http.Client
	direct http.RoundTripper // it never logs in
	user   string            // for a server without Kerberos, which may refuse a request that names nobody
}

func newWebClient(trust *tls.Config, id *kerberos.Identity, user string) webClient {
	direct := &http.Transport{
		DialContext:        network.Dial,
		DisableKeepAlives:  true,
		DisableCompression: true, // it slows an RM down, and before 3.0 garbles its errors
		TLSClientConfig:    trust,
	}
	return webClient{user: user, direct: direct, client: &http.Client{
		Transport:     id.Transport(direct),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       restTimeout,
	}}
}

func (s *Session) web() webClient { return s.settings().web }

// readJSON reads a page of the active RM's REST API, as the gateway.
func (s *Session) readJSON(ctx context.Context, path string, into any) error {
	if s.Profile().web == "" {
		return errors.New("no web address")
	}
	return s.web().getJSON(ctx, s.Profile().web+path, into)
}

// findWeb finds the web address of the RM with this cluster timestamp, and its release.
// Only that RM's page will do: in the middle of a rolling upgrade, the standby runs another release.
func (w webClient) findWeb(
	ctx context.Context, addresses []string, timestamp int64,
) (address, release string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		address, release string
		err              error
	}
	answers := make(chan answer, len(addresses))
	for _, address := range addresses {
		go func() {
			info, err := w.readInfo(ctx, address)
			if err == nil && info.ID != timestamp {
				err = errors.New("it belongs to a standby RM, or to another cluster")
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", redacted(address), err)
			}
			answers <- answer{address, info.Release, err}
		}()
	}
	var causes []string
	for range addresses {
		a := <-answers
		if a.err == nil {
			return a.address, a.release, nil
		}
		causes = append(causes, a.err.Error())
	}
	return "", "", errors.New(strings.Join(causes, "; "))
}

type clusterInfo struct {
	ID      int64  `json:"id"`
	Release string `json:"resourceManagerVersion"`
}

func (w webClient) readInfo(ctx context.Context, address string) (clusterInfo, error) {
	var page struct {
		Info clusterInfo `json:"clusterInfo"`
	}
	err := w.getJSON(ctx, address+"/ws/v1/cluster/info", &page)
	if err == nil && page.Info.Release == "" {
		err = wrongAnswer("it is not a ResourceManager's web address")
	}
	return page.Info, err
}

// A wrongAnswer comes from a server that is there, and is not what it was taken for.
type wrongAnswer string

func (w wrongAnswer) Error() string { return string(w) }

// A noAnswer is the error of a web server that cannot be reached.
type noAnswer struct{ error }

func (n noAnswer) Unwrap() error { return n.error }

const webAdvice = "give yarn.resourcemanager.webapp.address, usually port 8088"

func redacted(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "web"
	}
	return parsed.Redacted()
}

func (w webClient) get(ctx context.Context, address, accept string) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	if query := request.URL.Query(); w.user != "" && !query.Has("user.name") {
		request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&user.name="+url.QueryEscape(w.user), "&")
	}
	request.Header.Set("Accept", accept)
	response, err := w.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return 0, nil, noAnswer{dialCause(failed.Err)}
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxRESTBytes+1))
	if len(body) > maxRESTBytes {
		err = fmt.Errorf("its answer is over the limit of %d bytes", maxRESTBytes)
	}
	return response.StatusCode, body, err
}

// ipcPortPage is in the 404 with which a Hadoop RPC server answers HTTP.
const ipcPortPage = "Hadoop IPC port"

func (w webClient) getOK(ctx context.Context, address, accept string) ([]byte, error) {
	status, body, err := w.get(ctx, address, accept)
	switch {
	case status != http.StatusOK && strings.Contains(string(body), ipcPortPage):
		return nil, errors.New("it is a Hadoop RPC port; " + webAdvice)
	case err == nil && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return nil, fmt.Errorf("it answers %d %s", status, http.StatusText(status))
	case err == nil && status != http.StatusOK:
		return nil, wrongAnswer(fmt.Sprintf("it answers %d %s", status, http.StatusText(status)))
	}
	return body, err
}

func (w webClient) getJSON(ctx context.Context, address string, into any) error {
	body, err := w.getOK(ctx, address, "application/json")
	if err == nil && json.Unmarshal(body, into) != nil {
		return wrongAnswer("it does not answer with a ResourceManager's JSON")
	}
	return err
}

// serverAt returns "" if no web server is at a host and port.
func (w webClient) serverAt(ctx context.Context, address string) string {
	status, _, err := w.get(ctx, "https://"+address+"/", "*/*")
	if status != 0 || errors.As(err, new(*tls.CertificateVerificationError)) {
		return "a TLS server"
	}
	status, body, _ := w.get(ctx, "http://"+address+"/", "*/*")
	if status != 0 && !strings.Contains(string(body), ipcPortPage) {
		return "an HTTP server"
	}
	return ""
}
