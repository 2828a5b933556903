package fleet

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	aclTimeout = time.Second
	// maxACLUsers bounds the users whose rights are kept for one cluster.
	maxACLUsers = 10_000
)

// queueACLs has, for each user, whether they may submit to each of a cluster's queues.
type queueACLs struct {
	byUser *lru.Cache[string, *userACLs]
}

type userACLs struct {
	queues     map[string]bool
	read       time.Time
	refreshing atomic.Bool
}

func newQueueACLs() *queueACLs {
	byUser, _ := lru.New[string, *userACLs](maxACLUsers) // it fails only for a size of 0
	return &queueACLs{byUser}
}

func (q *queueACLs) forget(user auth.User) { q.byUser.Remove(user.Name) }

// KnownACLs returns a user's rights by queue, or nil if they have not been read. It never waits: old ones are given
// while new ones are fetched.
func (m *Member) KnownACLs(ctx context.Context, user auth.User) map[string]bool {
	known, found := m.acls.byUser.Get(user.Name)
	if !found {
		return nil
	}
	if time.Since(known.read) > settingsEvery && known.refreshing.CompareAndSwap(false, true) {
		go func() {
			defer known.refreshing.Store(false)
			m.ReadACLs(context.WithoutCancel(ctx), user)
		}()
	}
	return known.queues
}

// ReadACLs asks the RM for a user's rights. If it does not answer, no queue is listed. A queue that is not listed
// rules no job out, so the RM then judges the submission itself.
func (m *Member) ReadACLs(ctx context.Context, user auth.User) map[string]bool {
	session := m.ResponsiveOrNil()
	if session == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, aclTimeout)
	defer cancel()
	reply, _ := cluster.CallTyped[yarnpb.GetQueueUserAclsInfoResponse](ctx, session, user,
		yarn.GetQueueUserAcls, &yarnpb.GetQueueUserAclsInfoRequest{})
	queues := map[string]bool{}
	for _, queue := range reply.GetQueueUserAcls() {
		name := yarn.ShortQueue(queue.GetQueueName())
		queues[name] = queues[name] || slices.ContainsFunc(queue.GetUserAcls(), allowsSubmit)
	}
	m.acls.byUser.Add(user.Name, &userACLs{queues: queues, read: time.Now()})
	m.set.changed.Broadcast()
	return queues
}

func allowsSubmit(acl yarnpb.QueueACL) bool {
	return acl == yarnpb.QueueACL_QACL_SUBMIT_APPLICATIONS || acl == yarnpb.QueueACL_QACL_ADMINISTER_QUEUE
}
