package relay

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func (r *relay) fitWorkers(request proto.Message, containers []mention) error {
	switch request := request.(type) {
	case *yarnpb.StartContainersRequest:
		if len(request.GetStartContainerRequest()) != len(containers) {
			return errors.New("a request to start a container has no container token")
		}
		for i, start := range request.GetStartContainerRequest() {
			if err := r.fitWorker(start.GetContainerLaunchContext(), containers[i]); err != nil {
				return err
			}
		}
	case *yarnpb.ReInitializeContainerRequest:
		return r.fitWorker(request.GetContainerLaunchContext(), containers[0])
	}
	return nil
}

// fitWorker gives a worker what the gateway gave the AM, and nothing of the relay's own.
func (r *relay) fitWorker(c *yarnpb.ContainerLaunchContext, container mention) error {
	if c == nil {
		return errors.New("the container has no launch context")
	}
	env, am := launchedit.Environment(c), r.am.Load().Release()
	if env[tokenFileVariable] == filepath.Join(r.folder, relayplan.TokenFile) {
		launchedit.Unset(c, tokenFileVariable)
	}
	c.Tokens = r.withoutStandIns(c.GetTokens())

	if am.Has(schemas.ContainerVariables) && !r.release.Has(schemas.ContainerVariables) {
		node := container.GetNodeId()
		launchedit.Set(c, "NM_HOST", node.GetHost())
		launchedit.Set(c, "NM_PORT", strconv.Itoa(int(node.GetPort())))
		launchedit.Set(c, "NM_HTTP_PORT", container.GetNodeHttpAddress()[strings.LastIndexByte(container.GetNodeHttpAddress(), ':')+1:])
	}
	if err := r.Workers.Apply(c, am, r.release); err != nil {
		return err
	}
	if len(c.GetLocalResources()) == 0 && r.PlaceholderResource != nil {
		r.PlaceholderResource.AddTo(c)
	}
	named := env[launch.RuntimeVariable]
	if launchedit.RunsEntryPoint(env) {
		return r.checkRuntime(named)
	}
	if r.oldEngine {
		launchedit.Wrap(c, launchedit.AddAgent(c, launchedit.Pins{})+"exec")
	}
	if cut := int32(container.shown); !r.wide() && container.Container != nil && int64(cut) != container.GetId().GetId() { // its code is as old as the AM's
		attempt := container.GetId().GetAppAttemptId()
		launchedit.Wrap(c, fmt.Sprintf("CONTAINER_ID=container_%d_%04d_%02d_%06d exec",
			attempt.GetApplicationId().GetClusterTimestamp(), attempt.GetApplicationId().GetId(), attempt.GetAttemptId(), cut))
	}
	if named == "" || named == r.RuntimeType && r.Runtime.Wrapper != "" {
		return r.applyRuntime(c, env)
	}
	return r.checkRuntime(named)
}

// applyRuntime lets a worker's own variables stand. A wrapper has the AM's values written into it, and cannot take others.
func (r *relay) applyRuntime(c *yarnpb.ContainerLaunchContext, own map[string]string) error {
	runtime := launch.Preparation{Env: maps.Clone(r.Runtime.Env), Wrapper: r.Runtime.Wrapper}
	for name, value := range r.Runtime.Env {
		if own[name] == "" || own[name] == value {
			continue
		}
		if delete(runtime.Env, name); runtime.Wrapper != "" {
			return fmt.Errorf("a worker sets %s otherwise than its AM, whose runtime it runs in", name)
		}
	}
	launchedit.ApplyRuntime(c, runtime)
	return nil
}

// checkRuntime is for a worker that names a runtime of its own, which an NM would ignore if it lacks it.
func (r *relay) checkRuntime(named string) error {
	if r.KnowsRuntimes && named != "default" && !slices.Contains(r.NodeRuntimes, strings.ToLower(named)) {
		return fmt.Errorf("a worker asks for the runtime %.100q, which is neither the AM's nor one that cluster %q allows", named, r.Cluster)
	}
	return nil
}
