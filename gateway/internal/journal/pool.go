package journal

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// statementTimeout is how long a database that has gone silent is waited for.
	statementTimeout = 5 * time.Second
	poolSize         = 16
)

// Whatever the server's defaults, a commit must be synced, on any synchronous standby too, and a compare-and-set must
// see the latest row. A session is set up for that once. Behind a pooler, each transaction is.
const (
	whereCommitsAreWeak = " WHERE current_setting('synchronous_commit') IN ('off', 'local')"
	setUpSession        = `SET default_transaction_isolation = 'read committed';
		SELECT set_config('synchronous_commit', 'on', false)` + whereCommitsAreWeak
	begin       = "BEGIN ISOLATION LEVEL READ COMMITTED"
	makeDurable = "SELECT set_config('synchronous_commit', 'on', true)" + whereCommitsAreWeak
)

// A pool has connections to one server. After a failure it is closed and another is made, so that
// nothing waits for a connection whose other end is gone.
type pool struct {
	connections *pgxpool.Pool
	made        atomic.Int64 // counts the connections
	cut         context.CancelFunc
	// pooler is set once the address has led to a pooler such as PgBouncer, where a connection is not a session.
	pooler atomic.Bool
	// address is the one that last worked. Only it is dialled, so a dead host earlier in the URL costs one timeout.
	address atomic.Pointer[string]
}

// An access says whether a standby will do.
type access bool

const (
	toRead  access = false
	toWrite access = true
)

// newPool does not connect yet.
func newPool(ctx context.Context, url string, purpose access) (*pool, error) {
	settings, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The cause is left out, since it may quote a password.
		return nil, errors.New("state is not a PostgreSQL URL such as postgres://user@host/database")
	}
	if !strings.Contains(url, "pool_max_conns") {
		settings.MaxConns = poolSize
	}
	if settings.ConnConfig.ConnectTimeout == 0 {
		settings.ConnConfig.ConnectTimeout = statementTimeout
	}
	if purpose == toWrite {
		settings.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	life, cut := context.WithCancel(context.WithoutCancel(ctx))
	p := &pool{cut: cut}
	settings.ConnConfig.DialFunc = p.dialer(life, settings.ConnConfig.DialFunc)
	settings.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		if p.pooler.Load() {
			c.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // which prepares nothing under a name
		}
		return nil
	}
	settings.AfterConnect = p.setUpConnection
	if p.connections, err = pgxpool.NewWithConfig(life, settings); err != nil {
		cut()
		return nil, err
	}
	return p, nil
}

var (
	errOtherAddress = errors.New("another address is in use")
	errPoolerFound  = errors.New("the address leads to a pooler")
)

// dialer makes sockets that close when life ends. pgx would wait 15 s for a silent server to close each.
func (p *pool) dialer(life context.Context, dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if inUse := p.address.Load(); inUse != nil && *inUse != address {
			return nil, errOtherAddress
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return socket{conn, context.AfterFunc(life, func() { _ = conn.Close() })}, nil
	}
}

type socket struct {
	net.Conn
	forget func() bool
}

func (s socket) Close() error {
	s.forget()
	return s.Conn.Close()
}

// setUpConnection knows a pooler by the process id in its greeting, which it has to make up.
func (p *pool) setUpConnection(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	var backend uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&backend); err != nil {
		return err
	}
	p.made.Add(1)
	p.address.Store(new(conn.PgConn().Conn().RemoteAddr().String()))
	if backend == conn.PgConn().PID() {
		_, err := conn.Exec(ctx, setUpSession)
		return err
	}
	p.pooler.Store(true)
	if conn.Config().DefaultQueryExecMode != pgx.QueryExecModeCacheDescribe {
		return errPoolerFound
	}
	return nil
}

// close says goodbye on the idle connections, and breaks off the rest.
func (p *pool) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, idle := range p.connections.AcquireAllIdle(ctx) {
		_ = idle.Hijack().Close(ctx)
	}
	p.cut()
	p.connections.Close()
}

// with lends a connection. If none can be made, it tries once more, at every address and with what it has learnt.
func (p *pool) with(ctx context.Context, use func(connection) error) error {
	conn, err := p.connections.Acquire(ctx)
	if err != nil && p.address.Swap(nil) != nil && ctx.Err() == nil {
		conn, err = p.connections.Acquire(ctx)
	}
	if err != nil {
		return err
	}
	defer conn.Release()
	return use(connection{conn.Conn(), p.pooler.Load()})
}

// transaction is for the rare work that takes several statements. The server ends it if this process stalls, so that
// its locks cannot stop other replicas.
func (p *pool) transaction(ctx context.Context, work func(pgx.Tx) error) error {
	const limits = "SET LOCAL idle_in_transaction_session_timeout = '20s'; SET LOCAL lock_timeout = '30s'"
	return p.with(ctx, func(c connection) error {
		return pgx.BeginTxFunc(ctx, c.conn, pgx.TxOptions{BeginQuery: begin + ";" + makeDurable + ";" + limits}, work)
	})
}

// queryValues runs one statement, and scans its row, if it has one, into values.
func (p *pool) queryValues(ctx context.Context, values []any, sql string, args ...any) error {
	return p.with(ctx, func(c connection) error {
		_, err := c.run(ctx, sql, args, values, nil)
		return err
	})
}

type connection struct {
	conn   *pgx.Conn
	pooler bool
}

// run commits one statement, in one round trip. It scans each row into values, and then calls each, if that is given.
func (c connection) run(
	ctx context.Context, sql string, args, values []any, each func() error,
) (tag pgconn.CommandTag, err error) {
	if each == nil {
		each = func() error { return nil }
	}
	if !c.pooler {
		rows, _ := c.conn.Query(ctx, sql, args...)
		return pgx.ForEachRow(rows, values, each)
	}
	var batch pgx.Batch
	batch.Queue(begin)
	batch.Queue(makeDurable)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		tag, err = pgx.ForEachRow(rows, values, each)
		return err
	})
	batch.Queue("COMMIT")
	err = c.conn.SendBatch(ctx, &batch).Close()
	return tag, err
}
