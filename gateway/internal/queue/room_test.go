package queue

import (
	"context"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
)

func (*modelRM) QueueLimits(context.Context) (map[string]*cluster.QueueLimit, error) { return nil, nil }
