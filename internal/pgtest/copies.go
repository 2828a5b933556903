package pgtest

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/yarngate/yarngate/internal/proc"
)

// Standby starts a server that streams from this one. Stop it when done.
func (s *Server) Standby(ctx context.Context) (*Server, error) {
	return start(ctx, "pg_basebackup",
		"--dbname", s.url("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
}

// Set changes a setting, and waits until new sessions have it.
func (s *Server) Set(ctx context.Context, name, value string) error {
	for _, sql := range []string{fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value), "SELECT pg_reload_conf()"} {
		if err := Exec(ctx, s.url("postgres"), sql); err != nil {
			return err
		}
	}
	return s.await(ctx, fmt.Sprintf("current_setting('%s') = '%s'", name, value))
}

func (s *Server) await(ctx context.Context, condition string) error {
	return proc.Until(ctx, condition, func() error {
		return Exec(ctx, s.url("postgres"), "DO $$ BEGIN ASSERT "+condition+"; END $$")
	})
}

// AwaitStandby waits until the server's standby has all that was committed before the call.
func (s *Server) AwaitStandby(ctx context.Context) error {
	return Exec(ctx, s.url("postgres"), `SET statement_timeout = '1min'; DO $$
		DECLARE written pg_lsn := pg_current_wal_flush_lsn();
		BEGIN
			WHILE NOT EXISTS (SELECT FROM pg_stat_replication WHERE flush_lsn >= written) LOOP
				PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
			END LOOP;
		END $$`)
}

// StopStreaming keeps all later commits from a standby.
func (s *Server) StopStreaming(ctx context.Context) error {
	if err := s.Set(ctx, "primary_conninfo", ""); err != nil {
		return err
	}
	return s.await(ctx, "NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
}

// Promote makes a standby a primary, on a new timeline.
func (s *Server) Promote(ctx context.Context) error {
	if err := Exec(ctx, s.url("postgres"), "SELECT pg_promote(false)"); err != nil {
		return err
	}
	return s.await(ctx, "NOT pg_is_in_recovery()")
}

// Demote restarts a primary as a standby.
func (s *Server) Demote(ctx context.Context) error {
	s.Crash()
	if err := os.WriteFile(filepath.Join(s.dir, "data", "standby.signal"), nil, 0o666); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// At returns the URL of the same database at other addresses.
func At(database string, addresses ...string) string {
	u, _ := url.Parse(database) // it came from this package
	return strings.Replace(database, u.Host, strings.Join(addresses, ","), 1)
}

// Clone makes a database from another as its template, and returns its URL. Nobody may be using the original.
func Clone(ctx context.Context, database string) (string, error) {
	u, _ := url.Parse(database) // it came from this package
	name := u.Path[1:]
	u.Path = "/postgres"
	err := Exec(ctx, u.String(), fmt.Sprintf("CREATE DATABASE %[1]s_clone TEMPLATE %[1]s", name))
	u.Path = "/" + name + "_clone"
	return u.String(), err
}

// Dump returns what pg_dump makes of a database.
func Dump(ctx context.Context, database string) ([]byte, error) {
	return client(ctx, nil, "pg_dump", "--format=custom", "--dbname", database)
}

// Restore loads what [Dump] has returned, in place of any tables that are there.
func Restore(ctx context.Context, database string, dump []byte) error {
	_, err := client(ctx, dump, "pg_restore", "--clean", "--if-exists", "--dbname", database)
	return err
}

func client(ctx context.Context, input []byte, program string, args ...string) ([]byte, error) {
	bin, err := findBin()
	if err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, filepath.Join(bin, program), args...)
	// libpq would first try Kerberos, whose library crashes on the empty ticket cache that some suites set.
	command.Env = append(os.Environ(), "PGGSSENCMODE=disable")
	command.Stdin = bytes.NewReader(input)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", program, err, &complaints)
	}
	return output, nil
}
