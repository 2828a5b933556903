// Command demo starts real clusters of two far-apart releases behind one gateway, and has each release's
// client run a job on the other's cluster: first directly, which fails, and then through the gateway.
// It ends with a whole job of the old release, AM and workers, on the new cluster.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

const oldRelease, newRelease = "2.0.5-alpha", "3.4.2"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if interrupted {
		fmt.Println("\nInterrupted. The clusters are stopped and their files removed.")
		os.Exit(130)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("\nAll three jobs ran. The clusters are stopped and their files removed.")
}

func run(ctx context.Context) error {
	if err := hadoop.Missing(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "yarngate-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("Building yarngate")
	binary, err := gate.Build(ctx, dir)
	if err != nil {
		return err
	}
	clusters := map[string]*hadoop.Cluster{}
	var flags []string
	for _, release := range []string{oldRelease, newRelease} {
		fmt.Printf("Starting a ResourceManager and a NodeManager of Hadoop %s\n", release)
		cluster, err := hadoop.Start(ctx, hadoop.Options{Release: release, Dir: filepath.Join(dir, release)})
		if err != nil {
			return err
		}
		defer cluster.Stop()
		clusters[release] = cluster
		flags = append(flags, "--cluster", "hadoop-"+release+"="+cluster.Web)
	}
	gateway, err := gate.StartWithFlags(ctx, binary, filepath.Join(dir, "gateway"), flags...)
	if err != nil {
		return err
	}
	defer gateway.Kill()
	if err := gateway.AwaitClusters(ctx); err != nil {
		return err
	}
	fmt.Printf("yarngate is listening on %s, started as:\n\n", gateway.Address)
	fmt.Printf("  yarngate serve %s\n", strings.Join(flags, " "))

	if err := runClient(ctx, dir, oldRelease, clusters[newRelease], gateway); err != nil {
		return err
	}
	if err := runClient(ctx, dir, newRelease, clusters[oldRelease], gateway); err != nil {
		return err
	}
	fmt.Printf("\nThe old cluster is to be retired:\n\n  yarngate cluster drain hadoop-%s\n", oldRelease)
	drain := exec.CommandContext(ctx, binary, "cluster", "drain", "hadoop-"+oldRelease, "--gateway", gateway.Address)
	drain.Dir = gateway.Dir // the command finds the admin token in the state folder there
	if output, err := drain.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return runShell(ctx, dir, clusters[newRelease], gateway)
}

// runShell runs the old release's distributed shell on cluster, and checks that its AM went through the relay.
func runShell(ctx context.Context, dir string, cluster *hadoop.Cluster, gateway *gate.Gateway) error {
	shell, err := hadoop.Shell(ctx, oldRelease)
	if err != nil {
		return err
	}
	fmt.Printf("\nThe distributed shell as it was built for %s, its AM on its own jars, with two workers on %s:\n",
		oldRelease, cluster.Release)
	id, _, err := shell(ctx, hadoop.Launch{Address: gateway.Address, Dir: filepath.Join(dir, "shell")})
	if err != nil {
		return err
	}
	logs := cluster.Logs(id)
	workers := regexp.MustCompile(`(?m)^PWD=.*/(container_.*)$`).FindAllStringSubmatch(logs, -1)
	if len(workers) != 2 || !strings.Contains(logs, "msg=registered") {
		return fmt.Errorf("%d workers ran:\n%s", len(workers), logs)
	}
	fmt.Println("  ok     its AM registered through yarngate-am")
	for _, worker := range workers {
		fmt.Println("  ok     a worker ran in", worker[1])
	}
	fmt.Println("  ok    ", id, "ended SUCCEEDED")
	return nil
}

// runClient has a client of release submit a job to cluster, first directly and then through the gateway.
func runClient(ctx context.Context, dir, release string, cluster *hadoop.Cluster, gateway *gate.Gateway) error {
	jvm, err := hadoop.StartJVM(ctx, release, filepath.Join(dir, "client-"+release))
	if err != nil {
		return err
	}
	defer jvm.Stop()

	fmt.Printf("\nA %s client, straight to the %s cluster:\n", release, cluster.Release)
	_, failure := jvm.Client(cluster.RPC, "alice", hadoop.Impatient...).Submit(ctx)
	if failure == nil {
		return errors.New("that was expected to fail")
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	line, _, _ := strings.Cut(failure.Error(), "\n")
	fmt.Printf("  FAILS  %.170s\n", line)

	hint := "YARNGATE_CLUSTER=hadoop-" + cluster.Release
	fmt.Printf("The same client, through yarngate, with %s:\n", hint)
	printStep := func(step string) { fmt.Println("  ok    ", step) }
	return jvm.Client(gateway.Address, "alice").RunJob(ctx, cluster, 2, printStep, "env."+hint)
}
