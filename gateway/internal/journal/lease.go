package journal

import (
	"context"
	"time"
)

const (
	leaseTime = 3 * time.Second
	// challengeAfter keeps the lease from changing hands only because one replica saw a cluster come up first.
	challengeAfter = 10 * time.Second
)

// takeLease gives the lease to replica $1, which reaches $2 clusters, for the time $3. That succeeds if the replica
// has the lease already, if the lease has run out, or if $4 is set and the holder reaches fewer clusters.
// Nothing is given unless the database's situation is $5.
// It returns whether it is, whether it succeeded, and whether the holder until now reaches fewer clusters.
// Only the database's clock counts, so the replicas' clocks need not agree.
const takeLease = `WITH cleared AS (SELECT WHERE (` + selectSituation + `) = $5), taken AS (
		INSERT INTO yarngate_lease AS lease (holder, reach, expires)
		SELECT $1::text, $2::integer, now() + $3::interval FROM cleared
		ON CONFLICT (single) DO UPDATE SET holder = $1, reach = $2, expires = excluded.expires
		WHERE lease.holder = $1 OR lease.expires < now() OR $4 AND lease.reach < $2 RETURNING 1)
	SELECT EXISTS (SELECT FROM cleared), EXISTS (SELECT FROM taken),
		EXISTS (SELECT FROM yarngate_lease WHERE reach < $2)`

func (s *postgresStore) lead(ctx context.Context, reachableClusters int) (time.Duration, error) {
	challenge := !s.aheadSince.IsZero() && time.Since(s.aheadSince) > challengeAfter
	var cleared, won, ahead bool
	err := s.queryValues(ctx, []any{&cleared, &won, &ahead},
		takeLease, s.replica, reachableClusters, leaseTime, challenge, *s.cleared.Load())
	if err == nil && !cleared {
		err = unavailable(errUnexamined)
	}
	if err != nil {
		s.aheadSince = time.Time{}
		return 0, err
	}
	s.leading.Store(won)
	if won || !ahead {
		s.aheadSince = time.Time{}
	} else if s.aheadSince.IsZero() {
		s.aheadSince = time.Now()
	}
	if !won {
		return 0, nil
	}
	return leaseTime, nil
}

// releaseLease lets another replica lead at once. If it fails, the lease runs out by itself. The row stays, to tell
// a copy of the database that no gateway was delivering, and since when.
func (s *postgresStore) releaseLease() {
	const sql = "UPDATE yarngate_lease SET holder = '', expires = now() WHERE holder = $1 AND (" +
		selectSituation + ") = $2"
	_ = s.exec(context.Background(), sql, s.replica, *s.cleared.Load())
}
