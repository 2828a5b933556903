package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/auth"
)

// ErrNoPages is wrapped when an RM's web server cannot be asked in a user's name, now or later.
var ErrNoPages = errors.New("its RM's own pages cannot be read")

// OpenPage asks the RM's web server what it shows to a user whom its rules admit. Nothing of the user's own request
// is passed on but the path and the query, which the caller has cleared of names and credentials.
func (s *Session) OpenPage(
	ctx context.Context, user auth.User, path string, query url.Values, accept string,
) (*http.Response, error) {
	name, err := s.cluster.Rules().Admit(ctx, user)
	if err != nil {
		return nil, err
	}
	base, err := url.Parse(s.Profile().web)
	if err != nil || base.Host == "" {
		return nil, fmt.Errorf("cluster %q has no `web` address that answers, so %w", s.Name(), ErrNoPages)
	}
	transport, identity, err := s.identify(user, name, base)
	if err != nil {
		return nil, err
	}
	target := base.JoinPath(path)
	target.RawQuery = strings.Trim(query.Encode()+"&"+identity.Encode(), "&")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	client := &http.Client{Transport: transport, CheckRedirect: s.checkRedirect}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("the web server of cluster %q: %w", s.Name(), dialCause(failed.Err))
	}
	return response, err
}

// identify says how a request is made a user's. The gateway is an admin there, so it logs in only where the RM is
// known to heed doAs. Any other filter would ignore that parameter, and answer as to the gateway.
func (s *Session) identify(user auth.User, name string, base *url.URL) (http.RoundTripper, url.Values, error) {
	web := s.web()
	profile := s.Profile()
	asksForTicket := strings.EqualFold(profile.Setting("hadoop.http.authentication.type"), "kerberos")
	filters := profile.Setting("hadoop.http.filter.initializers")
	heedsDoAs := strings.Contains(filters, "RMAuthenticationFilterInitializer") ||
		strings.Contains(filters, "ProxyUserAuthenticationFilterInitializer")
	switch {
	case user == s.OwnUser() || user.Authenticated && s.cluster.UsesKerberos() && name == s.cluster.OwnName():
		return web.client.Transport, url.Values{"user.name": {web.user}}, nil
	case base.User != nil:
		return nil, nil, fmt.Errorf("the `web` address of cluster %q has a login of its own, so %w for others",
			s.Name(), ErrNoPages)
	case user.Anonymous:
		return web.direct, nil, nil
	case asksForTicket && heedsDoAs:
		return web.client.Transport, url.Values{"doAs": {name}}, nil
	}
	return web.direct, url.Values{"user.name": {name}}, nil
}

// checkRedirect follows a standby to another of the cluster's addresses, for the same page.
func (s *Session) checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0].URL
	isOwn := slices.ContainsFunc(s.settings().webAddresses(), func(address string) bool {
		own, err := url.Parse(address)
		return err == nil && own.Scheme == next.URL.Scheme && strings.EqualFold(own.Host, next.URL.Host)
	})
	if !isOwn || len(earlier) > 1 || next.URL.Path != first.Path {
		return errors.New("it redirects to an address that is not in the cluster's `web`")
	}
	next.URL.RawQuery = first.RawQuery // old releases leave it out, and the user with it
	next.Header.Del("Referer")
	return nil
}
