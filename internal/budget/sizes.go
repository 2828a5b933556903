package budget

import (
	"sync"
	"time"
)

// sizeLasts is how long a large reply is expected again.
const sizeLasts = 10 * time.Minute

// Sizes has the largest recent reply of each of a few kinds, so that room for the next can be taken before it is
// built. Its zero value is ready for use.
type Sizes struct {
	mu      sync.Mutex
	largest map[string]sized
}

type sized struct {
	bytes int
	at    time.Time
}

// Saw notes the size of a reply.
func (s *Sizes) Saw(kind string, bytes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.largest == nil {
		s.largest = map[string]sized{}
	}
	if known := s.largest[kind]; bytes >= known.bytes || time.Since(known.at) > sizeLasts {
		s.largest[kind] = sized{bytes, time.Now()}
	}
}

// Expected returns guess if there has been no reply of that kind.
func (s *Sizes) Expected(kind string, guess int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known, found := s.largest[kind]; found {
		return int64(known.bytes)
	}
	return guess
}
