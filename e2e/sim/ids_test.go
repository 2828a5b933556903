package sim

import (
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/yarn"
)

// wantInLine checks that a CapacityScheduler would start jobs in this order.
func wantInLine(t testing.TB, ids ...string) {
	t.Helper()
	for i := 1; i < len(ids); i++ {
		if Must(yarn.ParseID(ids[i-1]))(t).Compare(Must(yarn.ParseID(ids[i]))(t)) >= 0 {
			t.Errorf("%s does not come before %s, in %v", ids[i-1], ids[i], ids)
		}
	}
}

// startLater starts an RM, or starts it again, under a timestamp that is later than any so far.
func startLater(t testing.TB, rm *fakerm.RM) *fakerm.RM {
	rm.Stop()
	rm.UseTrueClock()
	time.Sleep(time.Second)
	Check(t, rm.Start())
	time.Sleep(2 * time.Second)
	return rm
}

func TestWithOneClusterAJobHasItsPlaceAmongDirectOnes(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		g := StartGateway(t, "%s", ClustersOf(rm))
		var ids []string
		submit := func(addresses ...string) {
			for _, address := range addresses {
				ids = append(ids, Dial(t, address, "3.4.2", "alice").Submit("", nil))
			}
		}
		submit(g.Address)
		for range 2 {
			startLater(t, rm)
			submit(g.Address, rm.Address, g.Address, rm.Address)
			rm.Stop()
			time.Sleep(time.Second)
			submit(g.Address, g.Address)
			Check(t, g.Restart(t.Context()))
			submit(g.Address)
		}
		startLater(t, rm)
		submit(rm.Address, g.Address)
		wantInLine(t, ids...)
	})
}

func TestAnIDThatWasMintedForASilentRMIsNotOvertaken(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := startLater(t, DownFake(t, "3.4.2"))
		alice := Dial(t, InFrontOf(t, "", rm).Address, "3.4.2", "alice")
		rm.Intercept("getNewApplication", fakerm.Hang)
		began := time.Now()
		first := alice.Submit("", nil)
		wantTook(t, began, 2*time.Second)
		second := alice.Submit("", nil)
		rm.Intercept("getNewApplication", nil)
		wantInLine(t, first, second, Dial(t, rm.Address, "3.4.2", "bob").Submit("", nil), alice.Submit("", nil))
	})
}

func TestJobsKeepTheirOrderAsClustersComeAndGo(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := DownFake(t, "3.4.2"), startLater(t, DownFake(t, "2.7.7"))
		g := StartGateway(t, "%s", ClustersOf(a))
		startLater(t, a)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		var ids []string
		for _, settings := range []string{ClustersOf(a), ClustersOf(a, b), ClustersOf(a)} {
			Check(t, g.Configure(settings))
			Must(Command(t, g, "reload"))(t)
			ids = append(ids, alice.Submit("a", nil), alice.Submit("a", nil))
		}
		wantInLine(t, ids...)

		for _, id := range ids {
			a.SetState(id, "RUNNING")
		}
		awaitWatcher(t, a)
		wantInLine(t, alice.Submit("", nil), Dial(t, a.Address, "3.4.2", "bob").Submit("", nil))
	})
}

func TestMintedNumbersAreLongOnlyForAnAlpha(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rms := []*fakerm.RM{StartFake(t, "3.4.2"), StartFake(t, "2.7.7"), StartFake(t, "2.0.5-alpha")}
		g := InFrontOf(t, state, rms[:2]...)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		short := alice.NewID()
		Check(t, g.Configure(ClustersOf(rms...)+state))
		Must(Command(t, g, "reload"))(t)
		long := alice.NewID()
		if Must(yarn.ParseID(short))(t).Number > 9 || Must(yarn.ParseID(long))(t).Number < 1_000_000 {
			t.Errorf("the ids are %s, and with an alpha %s", short, long)
		}
		wantInLine(t, short, long, alice.NewID())
	})
}
