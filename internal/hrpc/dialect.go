// Package hrpc is Hadoop RPC with SASL or without, as a server and a client, in every framing
// from 2.0.0-alpha on. It knows nothing of the protocols that it carries.
package hrpc

// A Dialect is one framing of Hadoop RPC. No two of them understand each other.
type Dialect uint8

// The dialects, oldest first. Their numbers are stored, and never change.
const (
	IPC7     Dialect = iota + 1 // 2.0.0 to 2.0.2-alpha
	IPC8                        // 2.0.3 to 2.0.5-alpha
	IPC9Beta                    // 2.1.0-beta: unsigned call ids, and the old numbers in the method header
	IPC9                        // 2.2.0 and later
)

func (d Dialect) String() string {
	if d < IPC7 || d > IPC9 {
		return "no dialect"
	}
	return [...]string{IPC7: "IPC 7", IPC8: "IPC 8", IPC9Beta: "IPC 9 (2.1.0-beta)", IPC9: "IPC 9"}[d]
}

// version is the byte that follows "hrpc".
func (d Dialect) version() byte { return min(byte(d)+6, 9) }

// alpha tells whether the dialect is that of an alpha release. Those send no header with the connection context, and
// no length before a reply.
func (d Dialect) alpha() bool { return d <= IPC8 }
