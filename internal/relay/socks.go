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

const socksTimeout = 30 * time.Second

// listen serves the AM's connections until the listener is closed.
func (r *relay) listen(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as a lack of file descriptors, which may pass
			if !wait.For(ctx, 50*time.Millisecond) {
				return
			}
			continue
		}
		go func() {
			defer conn.Close()
			if err := r.route(ctx, conn); err != nil {
				r.log.Warn("dropped a connection", "from", conn.RemoteAddr().String(), "cause", err)
			}
		}()
	}
}

// route serves a connection for the scheduler or an NM, if the AM's user has made it. The agent sends no other kind
// here.
func (r *relay) route(ctx context.Context, conn net.Conn) error {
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
	// The reply of SOCKS 5, RFC 1928: success, with a bound address of zeros, which Java ignores.
	if _, err := conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0}); err != nil {
		return err
	}
	return r.serve(ctx, conn, net.JoinHostPort(host, strconv.Itoa(port)))
}

// readTarget runs the SOCKS handshake up to the client's request, and returns the address in that.
//
//	client: 5 | count | methods      server: 5 | 0, for no authentication
//	client: 5 | 1, for connect | 0 | type of address | address | uint16 port
func readTarget(conn io.ReadWriter) (host string, port int, err error) {
	// After an error, read returns zeros and leaves err as it is.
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
	read(int(greeting[1])) // the methods that it offers
	if err == nil {
		_, err = conn.Write([]byte{5, 0})
	}
	request := read(4)
	switch {
	case err != nil:
		return "", 0, err
	case request[1] != 1:
		return "", 0, fmt.Errorf("SOCKS command %d is not supported", request[1])
	case request[3] == 1:
		host = net.IP(read(net.IPv4len)).String()
	case request[3] == 4:
		host = net.IP(read(net.IPv6len)).String()
	default:
		length := read(1)[0]
		host = string(read(int(length)))
	}
	port = int(binary.BigEndian.Uint16(read(2)))
	return host, port, err
}
