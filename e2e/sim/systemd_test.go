package sim

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestSystemdIsToldWhenTheGatewayServes(t *testing.T) {
	t.Parallel()
	// A path in t.TempDir could be too long for a socket.
	socket := filepath.Join(Must(os.MkdirTemp(WorkDir, ""))(t), "systemd")
	systemd := Must(net.ListenPacket("unixgram", socket))(t)
	defer systemd.Close()
	StartAsWritten(t, ClustersOf(StartFake(t, "3.4.2")), "NOTIFY_SOCKET="+socket)

	Check(t, systemd.SetReadDeadline(time.Now().Add(time.Minute)))
	message := make([]byte, 64)
	size, _, err := systemd.ReadFrom(message)
	Check(t, err)
	WantText(t, string(message[:size]), "READY=1")
}
