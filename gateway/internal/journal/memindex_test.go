package journal

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
)

func TestALateVersionRevivesNoJobAndItsTombstoneGoesInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemIndex()
		id := yarn.AppID{Number: 1}
		running := &Application{ID: id, Stage: Saved, Version: 2, Changed: time.Now()}
		m.apply(&Application{ID: id, Stage: Ended, Version: 3, Changed: time.Now()})
		time.Sleep(tombstoneAge + time.Second)
		m.apply(running)
		if !running.Unfinished() || m.Known(id) != nil {
			t.Error("the ended job is back")
		}
		time.Sleep(tombstoneAge)
		m.mu.Lock()
		defer m.mu.Unlock()
		if kept := len(m.tombstones[0]) + len(m.tombstones[1]); kept > 0 || m.aging != nil {
			t.Errorf("%d tombstones are kept", kept)
		}
	})
}
