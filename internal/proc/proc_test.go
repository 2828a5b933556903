package proc

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestAFreeAddressIsClaimedAndStillUsable(t *testing.T) {
	address := FreeAddress()
	_, port, _ := net.SplitHostPort(address)
	if _, err := net.ListenPacket("udp", net.JoinHostPort(claimHost, port)); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a second claim on %s gives %v", address, err)
	}
	tcp, tcpErr := net.Listen("tcp", address)
	udp, udpErr := net.ListenPacket("udp", address)
	if err := errors.Join(tcpErr, udpErr); err != nil {
		t.Fatal(err)
	}
	_ = errors.Join(tcp.Close(), udp.Close())
}
