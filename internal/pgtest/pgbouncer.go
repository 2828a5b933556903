package pgtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/yarngate/yarngate/internal/proc"
)

func findPgBouncer() (string, error) {
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("pgbouncer is not on the PATH; install it (on Debian: apt-get install pgbouncer)")
}

// PgBouncer runs one for the length of a test, in front of the address of this server or of a proxy, and returns its
// own address. mode is its pool_mode. It deals its sessions out in turn, and wipes each when a client gives it back.
func (s *Server) PgBouncer(t testing.TB, mode, target string) string {
	t.Helper()
	program, err := findPgBouncer()
	need(t, err)
	address := proc.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	targetHost, targetPort, _ := net.SplitHostPort(target)
	settings := fmt.Sprintf(`[databases]
* = host=%s port=%s user=gate
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = %s
default_pool_size = 40
server_round_robin = 1
server_reset_query_always = 1
server_login_retry = 1
`, targetHost, targetPort, host, port, mode)
	path := filepath.Join(s.dir, "pgbouncer-"+port)
	if err := os.WriteFile(path+".ini", []byte(settings), 0o644); err != nil {
		t.Fatal(err)
	}
	command := exec.Command(program, path+".ini")
	command.SysProcAttr = &syscall.SysProcAttr{Credential: s.account}
	process, err := proc.Start(command, path+".log")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	answers := func() error { return Exec(t.Context(), At(s.url("postgres"), address), "SELECT 1") }
	if err := process.Await(t.Context(), "PgBouncer", answers); err != nil {
		t.Fatal(err)
	}
	return address
}
