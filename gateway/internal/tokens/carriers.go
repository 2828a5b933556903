package tokens

import (
	"context"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A Kerberized RM cancels a token when the last job that carries it has ended, unless the first has asked it not to.
// It is sent another token in place of the gateway's, so the gateway does the same for its own.

func (s *Store) addCarrier(ctx context.Context, t jobToken, id yarn.AppID, keep bool) error {
	if t.stored.Application != "" { // it ends with the job that it was made for
		return nil
	}
	note := s.journal.TokenCarriers(journal.KeyOfToken(t.Token.GetIdentifier()))
	carriers, found, err := note.Get(ctx)
	if err != nil || carriers.Keep || slices.Contains(carriers.Jobs, id.String()) {
		return err
	}
	carriers.Keep = keep && !found
	carriers.Jobs = slices.DeleteFunc(carriers.Jobs, func(job string) bool {
		record, err := s.recordOf(ctx, job)
		return err == nil && (record == nil || !record.Unfinished())
	})
	carriers.Jobs = append(carriers.Jobs, id.String())
	return note.PutUntil(ctx, carriers, t.stored.MaxDate)
}

// checkCarriers fails for a token whose jobs have all ended. A job that was refused does not count, since an RM
// cancels no token for a job that it never took.
func (s *Store) checkCarriers(ctx context.Context, key journal.TokenKey) error {
	carriers, found, err := s.journal.TokenCarriers(key).Get(ctx)
	if !found || carriers.Keep {
		return err
	}
	var ended error
	for _, job := range carriers.Jobs {
		record, err := s.recordOf(ctx, job)
		if err != nil || record != nil && record.Unfinished() {
			return err
		}
		if record == nil || record.Refusal == nil {
			ended = errNoToken
		}
	}
	return ended
}

func (s *Store) recordOf(ctx context.Context, job string) (*journal.Application, error) {
	id, err := yarn.ParseID(job)
	if err != nil {
		return nil, err
	}
	return s.journal.Get(ctx, id)
}
