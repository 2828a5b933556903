// Command sandbox runs a real one-node YARN cluster on loopback until it is interrupted, and sets up a Spark client
// for it. docs/getting-started.md uses it, through `make sandbox`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

const release = "3.4.2"

// killTimeout bounds the wait for running jobs to end, so that Ctrl-C works even if the cluster has died.
const killTimeout = 15 * time.Second

func main() {
	web := flag.String("web", "127.0.0.1:8088", "the ResourceManager's web `address`")
	envFile := flag.String("env", "bin/sandbox.env", "the `file` to write the Spark client's variables to")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *web, *envFile)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		os.Exit(1)
	}
	fmt.Println("The cluster is stopped and its files are removed.")
}

func run(ctx context.Context, web, envFile string) error {
	if err := hadoop.Missing(); err != nil {
		return err
	}
	if err := checkFree(web); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "yarngate-sandbox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Println("Setting up a Spark client")
	variables, err := installSpark(ctx, filepath.Join(dir, "spark"))
	if err != nil {
		return err
	}
	fmt.Println("Starting a ResourceManager and a NodeManager of Hadoop", release)
	cluster, err := hadoop.Start(ctx, hadoop.Options{
		Release: release,
		Dir:     filepath.Join(dir, "cluster"),
		RPC:     proc.FreeAddress(),
		Web:     "http://" + web,
	})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := os.WriteFile(envFile, []byte(variables), 0o600); err != nil {
		return err
	}
	defer os.Remove(envFile)

	fmt.Println("\nThe cluster is up. Press Ctrl-C to stop it.")
	fmt.Println("  web address    ", cluster.Web)
	fmt.Println("  Spark client    source", envFile)
	fmt.Println("  container logs ", filepath.Join(cluster.NodeDir(0), "logs"))

	<-ctx.Done()
	fmt.Println("\nStopping the cluster")
	if err := killJobs(cluster); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox: a container may still be running:", err)
	}
	return nil
}

// checkFree reports a port that is in use before anything is downloaded, and more plainly than the RM would.
func checkFree(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with `bin/sandbox -web HOST:PORT`", err)
	}
	return listener.Close()
}

// killJobs ends the jobs that still have a folder on the node, and waits until the NodeManager has cleaned up after
// them. Where the system allows no process namespace, containers would otherwise outlive their NodeManager.
func killJobs(cluster *hadoop.Cluster) error {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	pattern := filepath.Join(cluster.NodeDir(0), "local", "usercache", "*", "appcache", "application_*")
	return proc.Until(ctx, "the running jobs to end", func() error {
		folders, err := filepath.Glob(pattern)
		if err != nil || len(folders) == 0 {
			return err
		}
		client, err := native.Dial(ctx, cluster.RPC, release, "yarn")
		if err != nil {
			return err
		}
		defer client.Close()
		for _, folder := range folders {
			request := native.Doc{"application_id": native.ID(filepath.Base(folder))}
			if _, err := client.Do(ctx, "forceKillApplication", request); err != nil {
				return err
			}
		}
		return errors.New("the NodeManager has not cleaned up yet")
	})
}
