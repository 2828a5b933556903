package sim

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestMain(m *testing.M) {
	flag.Parse()
	// The commands look for a Kerberos ticket, and should not find that of whoever runs the tests.
	_ = os.Setenv("KRB5_CONFIG", os.DevNull)
	_ = os.Setenv("KRB5CCNAME", os.DevNull)
	remove, err := placeRelay()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := Main(m)
	remove()
	os.Exit(code)
}

// relayStub passes for the relay's binary, of which a gateway reads only the header. No node here runs it.
func relayStub() []byte {
	header := elf.Header64{Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT)}
	copy(header.Ident[:], elf.ELFMAG)
	header.Ident[elf.EI_CLASS] = byte(elf.ELFCLASS64)
	header.Ident[elf.EI_DATA] = byte(elf.ELFDATA2LSB)
	header.Ident[elf.EI_VERSION] = byte(elf.EV_CURRENT)
	stub, _ := binary.Append(nil, binary.LittleEndian, header) // the header has a fixed size
	return append(stub, bytes.Repeat([]byte("a relay "), 10_000)...)
}

// placeRelay puts the stub where a gateway in this process looks for the relay: beside the test's own binary.
func placeRelay() (remove func(), err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(filepath.Dir(program), "yarngate-am-stub")
	return func() { _ = os.Remove(path) }, os.WriteFile(path, relayStub(), 0o600)
}

// onBothJournals simulates a test on the default journal. A database cannot follow a simulated clock, so the test then
// runs again with processes, on PostgreSQL. state is the line of settings that chooses the journal.
func onBothJournals(t *testing.T, test func(t testing.TB, state string)) {
	t.Parallel()
	t.Run("bbolt", func(t *testing.T) {
		Simulate(t, func(t testing.TB) { test(t, "") })
	})
	t.Run("postgres", func(t *testing.T) {
		NeedWallClock(t)
		t.Parallel()
		test(t, "state: "+NewDatabase(t)+"\n")
	})
}

// onWallClock returns settings that shorten a wait. A simulation gets none, and so runs at the defaults.
func onWallClock(t testing.TB, settings string) string {
	if Simulated(t) {
		return ""
	}
	return settings
}

// Shipped defaults, which a simulation can see exactly.
const (
	defaultHold    = 90 * time.Second
	defaultMaxWait = 12 * time.Hour
	defaultConfirm = 5 * time.Second
)

// wantTook checks how much simulated time has passed.
func wantTook(t testing.TB, began time.Time, want time.Duration) {
	t.Helper()
	if took := time.Since(began); Simulated(t) && took != want {
		t.Errorf("it took %s, want %s", took, want)
	}
}

// needLongSimulation marks a test that simulates many minutes or many jobs, which is slow under the race detector.
func needLongSimulation(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("long simulations are left out with -short")
	}
}
