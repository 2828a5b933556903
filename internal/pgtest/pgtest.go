// Package pgtest runs a real PostgreSQL server on loopback for tests.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/yarngate/yarngate/internal/proc"
)

// A Server is a PostgreSQL with its data in a temporary folder.
type Server struct {
	Address   string
	bin, dir  string
	account   *syscall.Credential
	process   *proc.Process
	databases atomic.Int64
}

func findBin() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errors.New(
		"initdb is not on the PATH; install PostgreSQL 13 or later (on Debian: apt-get install postgresql)")
}

// Need skips a test with -short. It also does if PostgreSQL is not installed, but in CI it then fails it.
func Need(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("a real PostgreSQL is left out with -short")
	}
	_, err := findBin()
	need(t, err)
}

func need(t testing.TB, missing error) {
	t.Helper()
	if missing != nil && os.Getenv("CI") != "" {
		t.Fatal(missing)
	} else if missing != nil {
		t.Skip(missing)
	}
}

// Start makes a new server. Stop it when done.
func Start(ctx context.Context) (*Server, error) {
	return start(ctx, "initdb", "--username=gate", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8")
}

// start runs a server on the data that a program makes.
func start(ctx context.Context, program string, args ...string) (s *Server, err error) {
	s = &Server{Address: proc.FreeAddress()}
	if s.bin, err = findBin(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "yarngate-postgres-"); err != nil {
		return nil, err
	}
	if err = s.dropRoot(); err == nil {
		var output []byte
		if output, err = s.command(program, args...).CombinedOutput(); err != nil {
			err = fmt.Errorf("%s: %w\n%s", program, err, output)
		}
	}
	if err == nil {
		err = s.Restart(ctx)
	}
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// dropRoot is needed because PostgreSQL refuses to run as root.
func (s *Server) dropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.bin, name),
		append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	command.Dir = s.dir
	command.SysProcAttr = &syscall.SysProcAttr{Credential: s.account}
	return command
}

// Crash ends the server at once, as in a power cut that spares the disk's cache.
func (s *Server) Crash() {
	if s.process != nil {
		s.process.Signal(syscall.SIGQUIT)
		_ = s.process.Stop()
	}
}

// Restart starts the server on its data, after a crash if it runs.
func (s *Server) Restart(ctx context.Context) (err error) {
	s.Crash()
	host, port, _ := net.SplitHostPort(s.Address)
	command := s.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "max_connections=400")
	if s.process, err = proc.Start(command, filepath.Join(s.dir, "log")); err != nil {
		return err
	}
	return s.process.Await(ctx, "PostgreSQL", func() error { return Exec(ctx, s.url("postgres"), "SELECT 1") })
}

// Stop ends the server and removes its data.
func (s *Server) Stop() {
	s.Crash()
	_ = os.RemoveAll(s.dir)
}

func (s *Server) url(database string) string {
	return "postgres://gate@" + s.Address + "/" + database + "?sslmode=disable"
}

// NewDatabase returns the URL of an empty database.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := fmt.Sprint("test", s.databases.Add(1))
	return s.url(name), Exec(ctx, s.url("postgres"), "CREATE DATABASE "+name)
}

// Exec runs statements in a database.
func Exec(ctx context.Context, url, sql string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
