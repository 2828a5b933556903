package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"golang.org/x/sys/unix"
)

// inOwnNetwork runs the calling test again in a process that has only a loopback interface, for programs that bind
// and dial default addresses. It returns true in that process. Nothing can be downloaded there.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	if os.Getenv(BinaryVariable) != "" {
		return true
	}
	flags := []string{"--net", "--uts"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--user", "--map-root-user")
	}
	if output, err := exec.Command("unshare", append(flags, "true")...).CombinedOutput(); err != nil {
		Need(t, fmt.Errorf("this needs a network namespace; install util-linux and allow user namespaces: %w: %s",
			err, output))
	}
	pattern := "^" + t.Name() + "$"
	if _, subtests, found := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); found {
		pattern += "/" + subtests
	}
	command := exec.CommandContext(t.Context(), "unshare",
		append(flags, Must(os.Executable())(t), "-test.v", "-test.timeout=0", "-test.run", pattern)...)
	flag.Visit(func(given *flag.Flag) {
		if !strings.HasPrefix(given.Name, "test.") {
			command.Args = append(command.Args, "-"+given.Name+"="+given.Value.String())
		}
	})
	command.Env = append(os.Environ(), BinaryVariable+"="+Binary(t))
	var output strings.Builder
	command.Stdout = io.MultiWriter(&output, t.Output())
	command.Stderr = command.Stdout
	err := command.Run()
	if err != nil || !strings.Contains(output.String(), "--- PASS: "+t.Name()) {
		t.Fatalf("it failed in its own network: %v", err)
	}
	return false
}

func setUpOwnNetwork() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer os.NewFile(uintptr(socket), "socket").Close()
	loopback, _ := unix.NewIfreq("lo") // the name is short enough
	loopback.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback), unix.Sethostname([]byte("localhost")))
}
