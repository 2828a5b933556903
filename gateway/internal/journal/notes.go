package journal

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// This file names every note that the gateway keeps, but for those of copies.go, recurring.go and migrations.go.
// The keys and the JSON forms are part of the stored format.

// A Note is the place of one small value in the journal.
type Note[T any] struct {
	journal *Journal
	key     string
}

// Get returns the zero value if the note is not there, or has expired.
func (n Note[T]) Get(ctx context.Context) (value T, found bool, err error) {
	found, err = n.journal.getValue(ctx, n.key, &value)
	return value, found, err
}

// Put stores a value that does not expire.
func (n Note[T]) Put(ctx context.Context, value T) error {
	return n.PutUntil(ctx, value, time.Now().AddDate(100, 0, 0))
}

// PutUntil stores a value until a time. A time in the past removes the note.
func (n Note[T]) PutUntil(ctx context.Context, value T, expires time.Time) error {
	return n.journal.putValue(ctx, n.key, value, expires)
}

// readyProbe is written only to see whether the store takes writes.
func (j *Journal) readyProbe() Note[bool] { return Note[bool]{j, "ready"} }

// ClusterState has what an operator has made of a cluster: active, drained or paused.
func (j *Journal) ClusterState(cluster string) Note[string] {
	return Note[string]{j, "state/" + cluster}
}

// ClusterStateSince has when that last changed.
func (j *Journal) ClusterStateSince(cluster string) Note[time.Time] {
	return Note[time.Time]{j, "state-since/" + cluster}
}

// Limits are the sizes of container that a cluster allows.
type Limits struct {
	Maximum       *yarnpb.Resource `json:"maximum"`
	MinimumMemory int32            `json:"minimum_memory,omitempty"`
}

// ClusterLimits lets new ids come with the right sizes after a restart during a cluster's outage.
func (j *Journal) ClusterLimits(cluster string) Note[Limits] {
	return Note[Limits]{j, "limits/" + cluster}
}

// Scheduler is what was last read of a cluster's scheduler.
type Scheduler struct {
	Snapshot *cache.Snapshot `json:"snapshot"` // nil if there has never been one
	FromWeb  bool            `json:"from_web"`
}

// ClusterScheduler lets jobs be placed, and grants worked out, after a restart during a cluster's outage.
func (j *Journal) ClusterScheduler(cluster string) Note[Scheduler] {
	return Note[Scheduler]{j, "scheduler/" + cluster}
}

// ClusterRules lets clients be judged after a restart during a cluster's outage.
func (j *Journal) ClusterRules(cluster string) Note[auth.Reading] {
	return Note[auth.Reading]{j, "rules/" + cluster}
}

// ClusterEnds has the finish time, in Unix milliseconds by the RM's clock, up to which a cluster's ends are on record.
func (j *Journal) ClusterEnds(cluster string) Note[int64] { return Note[int64]{j, "ends/" + cluster} }

// A Run is one run of a cluster's RM.
type Run struct {
	Timestamp int64     `json:"timestamp"` // the cluster timestamp
	Seen      time.Time `json:"seen"`      // when a gateway first saw it
}

// ClusterRun has a cluster's latest run. It tells the gateway of a copy whether that RM has restarted since.
func (j *Journal) ClusterRun(cluster string) Note[Run] { return Note[Run]{j, "run/" + cluster} }

// clusterRetired marks a cluster that is gone for good, for as long as its jobs may be on record.
func (j *Journal) clusterRetired(cluster string) Note[bool] {
	return Note[bool]{j, "retired/" + cluster}
}

// clusterNotes returns the keys of all the notes about a cluster that would mislead a new one of that name.
func (j *Journal) clusterNotes(cluster string) []string {
	return []string{
		j.ClusterState(cluster).key,
		j.ClusterStateSince(cluster).key,
		j.ClusterLimits(cluster).key,
		j.ClusterScheduler(cluster).key,
		j.ClusterRules(cluster).key,
		j.ClusterEnds(cluster).key,
		j.ClusterRun(cluster).key,
	}
}

// KnowsCluster tells whether a cluster of this name has left any note.
func (j *Journal) KnowsCluster(ctx context.Context, cluster string) (bool, error) {
	for _, key := range append(j.clusterNotes(cluster), j.clusterRetired(cluster).key) {
		if value, err := j.store.note(ctx, key); value != nil || err != nil {
			return value != nil, err
		}
	}
	return false, nil
}

// ForgetCluster removes what is noted of a cluster, but for its name, which is kept for retention.
func (j *Journal) ForgetCluster(ctx context.Context, cluster string, retention time.Duration) error {
	if err := j.clusterRetired(cluster).PutUntil(ctx, true, time.Now().Add(retention)); err != nil {
		return err
	}
	for _, key := range j.clusterNotes(cluster) {
		if err := j.putValue(ctx, key, nil, time.UnixMilli(0)); err != nil {
			return err
		}
	}
	dropped, _, err := j.DroppedClusters().Get(ctx)
	if at := slices.Index(dropped, cluster); at >= 0 {
		return j.DroppedClusters().Put(ctx, slices.Delete(dropped, at, at+1))
	}
	return err
}

// ClusterRMs has the RMs that a cluster's web addresses have told of. Its key is a hash, since an address may have
// a password in it.
func (j *Journal) ClusterRMs(webs []string) Note[[]hadoopconf.RM] {
	digest := sha256.Sum256([]byte(strings.Join(webs, ",")))
	return Note[[]hadoopconf.RM]{j, fmt.Sprintf("rms/%.16x", digest)}
}

// DroppedClusters lists the clusters that were dropped by force, so that the next start needs none.
func (j *Journal) DroppedClusters() Note[[]string] { return Note[[]string]{j, "dropped"} }

// OldClients lists who has connected in an old dialect, to any replica.
func (j *Journal) OldClients() Note[[]api.OldClient] { return Note[[]api.OldClient]{j, "old-clients"} }

// ReservationHome names the cluster that has a reservation.
func (j *Journal) ReservationHome(id *yarnpb.ReservationId) Note[string] {
	return Note[string]{j, yarn.ReservationName(id)}
}

// A Token is a delegation token with which a client can log in at the gateway.
type Token struct {
	Owner    string    `json:"owner"`
	RealUser string    `json:"real_user,omitempty"`
	Renewer  string    `json:"renewer"`
	Password []byte    `json:"password"`
	MaxDate  time.Time `json:"max_date"`
	// Authenticated is false of a token that was issued without Kerberos. Such a token is no login.
	Authenticated bool `json:"proven,omitempty"`
	// ProxyFrom is the address from which RealUser asked for the token.
	ProxyFrom netip.Addr `json:"proxy_from,omitzero"`
	// Renewal is how long it lasts after each renewal. Zero is a day.
	Renewal time.Duration `json:"renewal,omitempty"`
	// Application is set on a cluster's token that was swapped into a job. It ends with that job.
	Application string   `json:"application,omitempty"`
	Original    TokenKey `json:"original,omitempty"` // of the token that it replaced
}

// A TokenKey names a token in the journal.
type TokenKey string

// KeyOfToken takes a token's identifier.
func KeyOfToken(identifier []byte) TokenKey {
	return TokenKey(fmt.Sprintf("%s%x", tokenPrefix, sha256.Sum256(identifier)))
}

// Token expires when the token does, unless it is renewed.
func (j *Journal) Token(key TokenKey) Note[Token] { return Note[Token]{j, string(key)} }

// TokenCancelled is a note of its own, so that a renewal at the same moment cannot undo a cancel.
func (j *Journal) TokenCancelled(key TokenKey) Note[bool] {
	return Note[bool]{j, "cancelled/" + string(key)}
}

// Carriers are the jobs that were sent with one token.
type Carriers struct {
	Jobs []string `json:"jobs"`
	// Keep means that the first of them has asked for the token to outlive it.
	Keep bool `json:"keep,omitempty"`
}

// TokenCarriers is a note of its own, so that a renewal cannot undo it.
func (j *Journal) TokenCarriers(key TokenKey) Note[Carriers] {
	return Note[Carriers]{j, "carriers/" + string(key)}
}
