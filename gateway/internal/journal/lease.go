package journal

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	leaseTime = 3 * time.Second
	// challengeAfter keeps the lease from changing hands only because one replica saw a cluster come up first.
	challengeAfter = 10 * time.Second
)

// takeLease gives the lease to replica $1, which reaches $2 clusters, for the time $3. That succeeds if the replica
// has the lease already, if the lease has run out, or if $4 is set and the holder reaches fewer clusters.
// It returns whether it succeeded, and whether the holder until now reaches fewer clusters.
// Only the database's clock counts, so the replicas' clocks need not agree.
const takeLease = `WITH taken AS (
		INSERT INTO yarngate_lease AS lease (holder, reach, expires) VALUES ($1, $2, now() + $3::interval)
		ON CONFLICT (single) DO UPDATE SET holder = $1, reach = $2, expires = excluded.expires
		WHERE lease.holder = $1 OR lease.expires < now() OR $4 AND lease.reach < $2 RETURNING 1)
	SELECT EXISTS (SELECT FROM taken), EXISTS (SELECT FROM yarngate_lease WHERE reach < $2)`

func (s *postgresStore) lead(ctx context.Context, reachableClusters int) (time.Duration, error) {
	challenge := !s.aheadSince.IsZero() && time.Since(s.aheadSince) > challengeAfter
	var won, ahead bool
	err := s.with(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		return conn.QueryRow(ctx, takeLease, s.replica, reachableClusters, leaseTime, challenge).Scan(&won, &ahead)
	})
	if won || !ahead {
		s.aheadSince = time.Time{}
	} else if s.aheadSince.IsZero() {
		s.aheadSince = time.Now()
	}
	if !won {
		return 0, err
	}
	return leaseTime, nil
}

// releaseLease lets another replica lead at once. If it fails, the lease runs out by itself.
func (s *postgresStore) releaseLease() {
	_ = s.exec(context.Background(), "DELETE FROM yarngate_lease WHERE holder = $1", s.replica)
}
