package relay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
)

const (
	socksTimeout = 30 * time.Second
	dialTimeout  = 20 * time.Second
)

func (r *relay) listen(ctx context.Context, listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) || err != nil && !wait.For(ctx, 50*time.Millisecond) {
			return
		} else if err == nil {
			go func() {
				defer conn.Close()
				if err := r.route(ctx, conn); err != nil {
					r.log.Warn("dropped a connection", "from", conn.RemoteAddr().String(), "cause", err)
				}
			}()
		}
	}
}

// route takes a connection for the scheduler or an NM. The agent sends no other kind here.
func (r *relay) route(ctx context.Context, conn *net.TCPConn) error {
	owner, err := ownerOf(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
	if err == nil && owner != os.Geteuid() {
		err = fmt.Errorf("it belongs to uid %d, and the AM to %d", owner, os.Geteuid())
	}
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(socksTimeout))
	host, port, err := readTarget(conn)
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Time{})
	// SOCKS 5, RFC 1928: connected, from an address that nobody reads.
	if _, err := conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0}); err != nil {
		return err
	}
	return r.serve(ctx, conn, net.JoinHostPort(host, strconv.Itoa(port)))
}

// readTarget takes a client up to its request.
//
//	client: 5 | count | methods      server: 5 | 0, for no authentication
//	client: 5 | 1, for connect | 0 | type of address | address | uint16 port
func readTarget(conn io.ReadWriter) (host string, port int, err error) {
	read := func(size int) []byte {
		data := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(conn, data)
		}
		return data
	}
	greeting := read(2)
	if err == nil && greeting[0] != 5 {
		return "", 0, errors.New("it does not speak SOCKS 5")
	}
	if read(int(greeting[1])); err == nil {
		_, err = conn.Write([]byte{5, 0})
	}
	switch request := read(4); {
	case err != nil:
	case request[1] != 1:
		err = fmt.Errorf("SOCKS command %d is not supported", request[1])
	case request[3] == 1:
		host = net.IP(read(net.IPv4len)).String()
	case request[3] == 4:
		host = net.IP(read(net.IPv6len)).String()
	default:
		host = string(read(int(read(1)[0])))
	}
	port = int(binary.BigEndian.Uint16(read(2)))
	return host, port, err
}
