package queue

import (
	"context"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
)

func (*modelCluster) Queues() *fleet.Queues      { return &fleet.Queues{} }
func (*modelCluster) ReadQueues(context.Context) {}
func (*modelCluster) HasNodes() bool             { return true }
