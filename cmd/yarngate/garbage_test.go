package main

import (
	"slices"
	"testing"
)

func TestMemoryIsGivenBackOnceAfterALargeBurst(t *testing.T) {
	calm := slices.Repeat([]uint64{1}, 2*calmSeconds)
	for name, c := range map[string]struct {
		live  uint64   // in MiB
		rates []uint64 // in MiB a second
		want  []int    // the seconds at which a burst ends
	}{
		"a burst":                  {40, slices.Concat([]uint64{30, 30}, calm), []int{1 + calmSeconds}},
		"one with a pause":         {40, slices.Concat([]uint64{30, 1, 30}, calm), []int{2 + calmSeconds}},
		"steady work":              {40, slices.Repeat([]uint64{30}, 60), nil},
		"small ones, now and then": {10, slices.Repeat(slices.Concat([]uint64{20}, calm), 5), nil},
		"one beside a large heap":  {1000, slices.Concat([]uint64{300, 300}, calm), nil},
	} {
		var latest burst
		var ends []int
		for second, rate := range c.rates {
			if latest.hasEnded(c.live<<20, rate<<20) {
				ends = append(ends, second)
			}
		}
		if !slices.Equal(ends, c.want) {
			t.Errorf("%s: memory is given back at the seconds %v, want %v", name, ends, c.want)
		}
	}
}
