package hrpc

import "time"

// A deadline is that of a connection's reads or writes. It is moved seldom, since each move reorders the runtime's
// timers.
type deadline struct {
	set func(time.Time) error
	at  time.Time
}

func (d *deadline) setAt(at time.Time) {
	if !at.Equal(d.at) {
		d.at = at
		_ = d.set(at) // a closed connection fails the transfer too
	}
}

// setIn allows at least timeout from now, and at most a tenth more.
func (d *deadline) setIn(timeout time.Duration) {
	most := timeout + timeout/10
	if left := time.Until(d.at); left < timeout || left > most {
		d.setAt(time.Now().Add(most))
	}
}
