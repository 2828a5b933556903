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

// prepareWorkers edits the launch context of each container that a request starts.
func (r *relay) prepareWorkers(request proto.Message, containers []containerRef) error {
	switch request := request.(type) {
	case *yarnpb.StartContainersRequest:
		if len(request.GetStartContainerRequest()) != len(containers) {
			return errors.New("a request to start a container has no container token")
		}
		for i, start := range request.GetStartContainerRequest() {
			if err := r.prepareWorker(start.GetContainerLaunchContext(), containers[i]); err != nil {
				return err
			}
		}
	case *yarnpb.ReInitializeContainerRequest:
		return r.prepareWorker(request.GetContainerLaunchContext(), containers[0])
	}
	return nil
}

// prepareWorker gives a worker what the gateway gave the AM, and nothing of the relay's own.
func (r *relay) prepareWorker(c *yarnpb.ContainerLaunchContext, container containerRef) error {
	if c == nil {
		return errors.New("the container has no launch context")
	}
	env := launchedit.Environment(c)
	am := r.am.Load().Release()
	if env[tokenFileVariable] == filepath.Join(r.folder, relayplan.TokenFile) {
		launchedit.Unset(c, tokenFileVariable)
	}
	c.Tokens = r.withoutLocalTokens(c.GetTokens())

	if am.Has(schemas.ContainerVariables) && !r.release.Has(schemas.ContainerVariables) {
		node := container.GetNodeId()
		launchedit.Set(c, "NM_HOST", node.GetHost())
		launchedit.Set(c, "NM_PORT", strconv.Itoa(int(node.GetPort())))
		web := container.GetNodeHttpAddress()
		launchedit.Set(c, "NM_HTTP_PORT", web[strings.LastIndexByte(web, ':')+1:])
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
	if !r.supportsEpochs() {
		dropEpoch(c, container)
	}
	inAMsWrapper := named == r.RuntimeType && r.Runtime.Wrapper != ""
	if named == "" || inAMsWrapper {
		return r.applyRuntime(c, env)
	}
	return r.checkRuntime(named)
}

// dropEpoch gives a worker the id by which an old AM knows it. The worker's code is as old as the AM's, and could
// not parse an id with an epoch.
func dropEpoch(c *yarnpb.ContainerLaunchContext, container containerRef) {
	number := int32(container.amVisibleID)
	if container.Container == nil || int64(number) == container.GetId().GetId() {
		return
	}
	attempt := container.GetId().GetAppAttemptId()
	application := attempt.GetApplicationId()
	launchedit.Wrap(c, fmt.Sprintf("CONTAINER_ID=container_%d_%04d_%02d_%06d exec",
		application.GetClusterTimestamp(), application.GetId(), attempt.GetAttemptId(), number))
}

// applyRuntime runs a worker in the AM's runtime. The worker's own variables win, except with a wrapper, which has
// the AM's values written into it and cannot take others.
func (r *relay) applyRuntime(c *yarnpb.ContainerLaunchContext, own map[string]string) error {
	runtime := launch.Preparation{Env: maps.Clone(r.Runtime.Env), Wrapper: r.Runtime.Wrapper}
	for name, value := range r.Runtime.Env {
		if own[name] == "" || own[name] == value {
			continue
		}
		if runtime.Wrapper != "" {
			return fmt.Errorf("a worker sets %s otherwise than its AM, whose runtime it runs in", name)
		}
		delete(runtime.Env, name)
	}
	launchedit.ApplyRuntime(c, runtime)
	return nil
}

// checkRuntime refuses a worker that names a runtime which the NMs lack. An NM would silently ignore the name.
func (r *relay) checkRuntime(named string) error {
	if r.KnowsRuntimes && named != "default" && !slices.Contains(r.NodeRuntimes, strings.ToLower(named)) {
		return fmt.Errorf(
			"a worker asks for the runtime %.100q, which is neither the AM's nor one that cluster %q allows",
			named, r.Cluster)
	}
	return nil
}
