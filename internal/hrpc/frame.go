package hrpc

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/yarngate/yarngate/internal/socket"
)

const (
	// firstBuffer is the most memory taken before bytes arrive.
	firstBuffer = 4 << 10
	// smallFrame bounds handshake frames and headers.
	smallFrame = 64 << 10
	// transferStep is how much of a frame must move within one transfer timeout.
	transferStep = 1 << 20
	// defaultTransfer is that timeout.
	defaultTransfer = 30 * time.Second
)

// A stream moves frames over a connection, and gives up on a peer that is too slow.
type stream struct {
	conn            net.Conn
	in              *bufio.Reader
	transfer        time.Duration
	readBy, writeBy *deadline
	trustedPeer     bool                      // the peer is a server that we dialled, so its sizes are believed
	frameBy         time.Time                 // if set, the deadline of a whole frame, in place of one for each step
	wrap            func(plain []byte) []byte // if set, it frames each piece under a SASL layer
	spare           chan []byte               // of a client; see [Client.Recycle]
}

func newStream(conn net.Conn, buffer int, transfer time.Duration) stream {
	conn = socket.Quick(conn)
	return stream{
		conn:     conn,
		in:       bufio.NewReaderSize(conn, buffer),
		transfer: transfer,
		readBy:   &deadline{set: conn.SetReadDeadline},
		writeBy:  &deadline{set: conn.SetWriteDeadline},
	}
}

// expect starts the clock on the next n bytes, unless they are here already.
func (s *stream) expect(n int) {
	if s.in.Buffered() >= n {
		return
	}
	if s.frameBy.IsZero() {
		s.readBy.setIn(s.transfer)
	} else {
		s.readBy.setAt(s.frameBy)
	}
}

func (s *stream) readInt32() (int, error) {
	s.expect(4)
	word, err := s.in.Peek(4)
	if err != nil {
		return 0, unexpectedEOF(err)
	}
	value := int(int32(binary.BigEndian.Uint32(word)))
	_, err = s.in.Discard(4)
	return value, err
}

// read returns the next size bytes. Its buffer grows with what has arrived, not with what was announced. Only once a
// small frame's worth has come, and only from a trusted peer or if reserve allows it, is there room for all.
// If reserve refuses, what was read so far is returned too.
func (s *stream) read(size int, reserve func() error) ([]byte, error) {
	frame := s.firstBufferFor(size)
	for len(frame) < size {
		if len(frame) == cap(frame) {
			more := min(size-len(frame), len(frame))
			if reserve != nil && len(frame) >= smallFrame {
				if err := reserve(); err != nil {
					return frame, err
				}
			}
			if (s.trustedPeer || reserve != nil) && len(frame) >= smallFrame { // doubling would allocate twice the size
				more = size - len(frame)
			}
			frame = append(s.newBuffer(len(frame)+more), frame...)
		}
		step := frame[len(frame):min(size, cap(frame), len(frame)+transferStep)]
		if err := s.fill(step); err != nil {
			return nil, err
		}
		frame = frame[:len(frame)+len(step)]
	}
	return frame, nil
}

// newBuffer gives a large reply some room to spare, so that its memory can serve for a slightly larger one.
func (s *stream) newBuffer(size int) []byte {
	if s.spare != nil && size > transferStep/4 {
		size += min(size/32, smallFrame)
	}
	return make([]byte, 0, size)
}

func (s *stream) firstBufferFor(size int) []byte {
	if size > smallFrame {
		select {
		case spare := <-s.spare:
			if size <= cap(spare) && cap(spare) <= 2*size {
				return spare[:0]
			}
		default:
		}
	}
	return make([]byte, 0, min(size, firstBuffer))
}

func (s *stream) fill(buffer []byte) error {
	s.expect(len(buffer))
	_, err := io.ReadFull(s.in, buffer)
	return unexpectedEOF(err)
}

// unexpectedEOF turns an end of stream inside a frame into an error, since it is never a clean end.
func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (s *stream) write(data []byte) error {
	for step := range slices.Chunk(data, transferStep) {
		if s.wrap != nil {
			step = s.wrap(step)
		}
		s.writeBy.setIn(s.transfer)
		if _, err := s.conn.Write(step); err != nil {
			return err
		}
	}
	return nil
}

// appendSized appends Hadoop's Writable form of a string: an int32 length, then the bytes.
func appendSized[T string | []byte](dst []byte, value T) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}
