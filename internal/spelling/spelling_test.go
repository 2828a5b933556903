package spelling

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"listen", "Clusters", "cat", "car"}
	for typed, want := range map[string]string{
		"lisen":   "listen",
		"CLUSTER": "Clusters",
		"cab":     "cat", // the earlier of two that tie
	} {
		if got := Nearest(typed, known); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
	if got := Nearest("listen", nil); got != "" {
		t.Errorf("with no names: got %q", got)
	}
}
