package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// A Profile is what is known of the active RM. It is never changed, only replaced.
type Profile struct {
	Release  string // as it is shown to people: a release, or a range and the one assumed
	Source   Source
	Adapter  *translators.Adapter
	Store    Store
	web      string // the active RM's web address, if one answers
	warnings []string
	served   *hadoopconf.Conf // the last /conf page that was read, or nil
	local    *hadoopconf.Conf // hadoop_conf, or nil
	// RMs has the addresses at which AMs reach the cluster, the active RM's first. It is empty if they are not known.
	RMs []hadoopconf.RM

	Timestamp int64                // changes when an RM starts or becomes active
	Maximum   *yarnpb.Resource     // the largest container
	Facts     translators.CallInfo // the smallest, on alpha releases
}

// A Source says how a release was learnt.
type Source string

// The sources, best first.
const (
	FromConfig Source = "config"
	FromREST   Source = "REST"
	FromRPC    Source = "RPC"
)

// probes are methods that change nothing, one for each release that added such a method.
var probes = []string{
	yarn.GetApplicationAttempts, yarn.GetClusterNodeLabels, yarn.GetLabelsToNodes, yarn.ListReservations,
	yarn.GetResourceTypeInfo, yarn.GetResourceProfiles, yarn.GetClusterNodeAttributes,
}

// detect learns the release of an RM that may be any of releases.
func (s *Session) detect(ctx context.Context, releases []*schemas.Release) error {
	// Every release of a dialect gives a new id in one form, so this comes first, and also proves the dialect.
	body, err := s.anchor.Call(ctx, yarn.GetNewApplication, nil)
	if err != nil {
		return err
	}
	profile := &Profile{Adapter: adapterFor(releases)}
	if err := profile.readLimits(body); err != nil {
		return err
	}
	if own := s.cluster.options.IsOwnTimestamp; own != nil && own(profile.Timestamp) {
		return errors.New("it is this gateway itself")
	}
	if s.readWeb(ctx, profile); profile.Source == "" {
		if releases, err = s.bracket(ctx, releases); err != nil {
			return err
		}
		profile.Source, profile.Adapter, profile.Release = FromRPC, adapterFor(releases), releases[0].String()
		if last := releases[len(releases)-1]; last != releases[0] {
			profile.Release = fmt.Sprintf("%s to %s, taken as %[1]s", releases[0], last)
		}
	}
	s.profile.Store(profile)
	return nil
}

func (p *Profile) readLimits(newApplication []byte) error {
	body, err := p.Adapter.ReadReply(yarn.GetNewApplication, newApplication, &p.Facts)
	if err != nil {
		return err
	}
	reply, err := yarn.Decode[yarnpb.GetNewApplicationResponse](body)
	if err == nil && reply.GetApplicationId() == nil {
		err = errors.New("its answer to getNewApplication holds no id")
	}
	p.Timestamp, p.Maximum = reply.GetApplicationId().GetClusterTimestamp(), reply.GetMaximumCapability()
	return err
}

// readWeb adds what the config and the RM's web side tell.
func (s *Session) readWeb(ctx context.Context, profile *Profile) {
	served := ""
	profile.warnings = nil
	if web := s.cluster.settings.Load().webAddresses(); len(web) > 0 {
		var err error
		if profile.web, served, err = s.web().findWeb(ctx, web, profile.Timestamp); err != nil {
			profile.warnings = append(profile.warnings, "the release cannot be read from `web`: "+err.Error())
		}
	}
	s.nameRelease(profile, served)
	conf, _ := s.web().readConf(ctx, profile.web) // the store then has no source, and the page is tried again
	profile.Store = readStore(conf, profile.web, s.cluster.settings.Load().Cluster)
	s.learnSettings(ctx, profile, conf)
}

// nameRelease takes the release from the config or else from REST, unless the RM's dialect belies it.
func (s *Session) nameRelease(profile *Profile, served string) {
	configured := s.cluster.settings.Load().Release
	for _, source := range []Source{FromConfig, FromREST} {
		name := configured
		if source == FromREST {
			name = served
		}
		if name == "" {
			continue
		}
		release, err := s.cluster.settings.Load().Catalog.Find(name)
		if err == nil && dialects.Of(release) != s.dialect {
			err = fmt.Errorf("%s speaks %s, but the RM speaks %s", name, dialects.Of(release), s.dialect)
		}
		if err != nil {
			profile.warnings = append(profile.warnings, fmt.Sprintf("the release from %s is not used: %v", source, err))
			continue
		}
		if actual, err := s.cluster.settings.Load().Catalog.Find(served); err == nil && actual != release && !release.Imported() {
			profile.warnings = append(profile.warnings, fmt.Sprintf("`release` says %s, but the RM says %s", name, served))
		}
		profile.Release, profile.Source, profile.Adapter = name, source, adapterFor([]*schemas.Release{release})
		if !release.Imported() && schemas.Newest().Predates(name) {
			profile.Adapter = translators.Future()
		}
		return
	}
}

// bracket narrows releases by the methods that the RM has. Any answer but "no such method" shows one.
func (s *Session) bracket(ctx context.Context, releases []*schemas.Release) ([]*schemas.Release, error) {
	for _, method := range slices.Backward(probes) {
		first := slices.IndexFunc(releases, func(r *schemas.Release) bool { return r.HasMethod(method) })
		if first <= 0 {
			continue
		}
		_, err := s.anchor.Call(ctx, method, probeBody(method))
		refusal, answered := errors.AsType[*hrpc.Error](err)
		switch {
		case answered && refusal.Class == hrpc.NoSuchMethodException:
			releases = releases[:first]
		case err == nil || answered && !refusal.Fatal:
			return releases[first:], nil
		default:
			return nil, err
		}
	}
	return releases, nil
}

// probeBody spares the RM's log a NullPointerException.
func probeBody(method string) []byte {
	if method == yarn.GetApplicationAttempts {
		return yarn.Encode(&yarnpb.GetApplicationAttemptsRequest{ApplicationId: yarn.AppID{}.Proto()})
	}
	return nil
}
