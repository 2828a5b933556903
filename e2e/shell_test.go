package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wait"
)

// errThirdWorker is a race in Hadoop's distributed shell. If a heartbeat falls between its two requests, it is given
// three workers, and its count of those that have ended can pass two without ever being two.
var errThirdWorker = errors.New("its AM asked for three workers")

// runShell fails unless the client saw success, and two workers ran with nothing of the relay about them.
func runShell(
	ctx context.Context, release string, home *hadoop.Cluster, launch hadoop.Launch,
) (logs string, err error) {
	for run := 1; ; run++ {
		if logs, err = runShellOnce(ctx, release, home, launch); !errors.Is(err, errThirdWorker) || run == maxRuns {
			return logs, err
		}
		fmt.Printf("%s on %s is run again, since %v\n", release, home.Release, errThirdWorker)
	}
}

func runShellOnce(
	ctx context.Context, release string, home *hadoop.Cluster, launch hadoop.Launch,
) (logs string, err error) {
	shell, err := hadoop.Shell(ctx, release)
	if err != nil {
		return "", err
	}
	if launch.Dir, err = os.MkdirTemp(WorkDir, "shell-"+release+"-"); err != nil {
		return "", err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		killIfEndless(ctx, home, launch)
		stop()
	}()
	id, _, err := shell(ctx, launch)
	logs = home.Logs(id)
	workers := strings.Count(logs, "\nPWD=")
	if err == nil {
		err = checkWorkers(logs, workers)
	} else if workers == 3 && strings.Contains(logs, "completedCnt=") {
		err = fmt.Errorf("%w: %w", errThirdWorker, err)
	}
	if err != nil {
		return logs, fmt.Errorf("%w\n%s", err, tail(logs, 4000))
	}
	return logs, nil
}

func checkWorkers(logs string, workers int) error {
	if workers < 2 {
		return fmt.Errorf("%d workers ran", workers)
	}
	for _, trace := range []string{"\nJAVA_TOOL_OPTIONS=", "\nYARNGATE_AM", "/.yarngate/tokens"} {
		if strings.Contains(logs, trace) {
			return errors.New("a worker has the relay's variables")
		}
	}
	return nil
}

// killIfEndless returns when ctx ends, or when the job never will. The job's client would wait for minutes.
func killIfEndless(ctx context.Context, home *hadoop.Cluster, launch hadoop.Launch) {
	for !countedPastTwo(home.Logs(launch.ID())) {
		if !wait.For(ctx, time.Second) {
			return
		}
	}
	// With Kerberos this is refused, and the AM idles until its cluster stops.
	if client, err := native.Dial(ctx, launch.Address, home.Release, "yarn"); err == nil {
		defer client.Close()
		_, _ = client.Do(ctx, "forceKillApplication", ByID(launch.ID()))
	}
}

var completedCount = regexp.MustCompile(`completedCnt=(\d+)`)

// countedPastTwo says whether the AM's count of ended workers went above two without ever being two.
func countedPastTwo(logs string) bool {
	total := 0
	for _, found := range completedCount.FindAllStringSubmatch(logs, -1) {
		count, _ := strconv.Atoi(found[1])
		if total += count; total >= 2 {
			break
		}
	}
	return total > 2
}

func TestOnlyAShellThatMissedItsCountIsEndless(t *testing.T) {
	for counts, endless := range map[string]bool{
		"":      false,
		"0 1":   false,
		"2":     false,
		"1 1 1": false,
		"2 1":   false,
		"1 0 2": true,
		"3":     true,
	} {
		logs := ""
		for count := range strings.FieldsSeq(counts) {
			logs += "completedCnt=" + count + "\nallocatedCnt=2\n"
		}
		if countedPastTwo(logs) != endless {
			t.Errorf("counts of %q: want %v", counts, endless)
		}
	}
}
