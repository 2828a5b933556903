package queue

import (
	"context"

	"github.com/yarngate/yarngate/internal/scheduler"
)

func (*modelCluster) Queues() *scheduler.Reading { return &scheduler.Reading{} }
func (*modelCluster) ReadQueues(context.Context) {}
func (*modelCluster) HasNodes() bool             { return true }

func (modelJob) CheckMove(context.Context, []string) error { return nil }
