package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

type userACLs struct {
	queues map[string]bool
	read   time.Time
}

// maySubmit returns a user's queues, or nil if they have not been asked for. Old ones are given while new ones are fetched.
func (s *surveyor) maySubmit(ctx context.Context, user auth.User) map[string]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.acls[user.Name]
	if known.queues != nil && time.Since(known.read) > settingsEvery {
		s.acls[user.Name] = userACLs{known.queues, time.Now()}
		go s.askACLs(context.WithoutCancel(ctx), user)
	}
	return known.queues
}

// askACLs takes no answer for no knowledge, which leaves the user to the RM.
func (s *surveyor) askACLs(ctx context.Context, user auth.User) map[string]bool {
	session := s.cluster.ResponsiveOrNil()
	if session == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, aclTimeout)
	defer cancel()
	reply, _ := cluster.CallTyped[yarnpb.GetQueueUserAclsInfoResponse](ctx, session, user, yarn.GetQueueUserAcls, &yarnpb.GetQueueUserAclsInfoRequest{})
	queues := map[string]bool{}
	for _, queue := range reply.GetQueueUserAcls() {
		// Either right lets a user submit.
		name := yarn.ShortQueue(queue.GetQueueName())
		queues[name] = queues[name] || slices.ContainsFunc(queue.GetUserAcls(), func(acl yarnpb.QueueACL) bool {
			return acl == yarnpb.QueueACL_QACL_SUBMIT_APPLICATIONS || acl == yarnpb.QueueACL_QACL_ADMINISTER_QUEUE
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.acls) >= maxACLUsers {
		clear(s.acls)
	}
	s.acls[user.Name] = userACLs{queues, time.Now()}
	return queues
}

// forget makes a user's ACLs be read again.
func (s *surveyor) forget(user auth.User) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.acls, user.Name)
}
