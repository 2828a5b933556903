package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

// Doc is a message, by the names of its fields.
type Doc = native.Doc

// Env is an AM's environment.
type Env = map[string]string

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must ends the test if a call failed, and else gives its value: Must(os.ReadFile(path))(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Mismatch takes pairs of a path and the value that it should have, and says which differ.
func Mismatch(d Doc, pathsAndValues ...string) (err error) {
	for pair := range slices.Chunk(pathsAndValues, 2) {
		if got := d.Get(pair[0]); got != pair[1] {
			err = errors.Join(err, fmt.Errorf("%s is %q, want %q", pair[0], got, pair[1]))
		}
	}
	return err
}

// Want fails the test on a [Mismatch].
func Want(t testing.TB, d Doc, pathsAndValues ...string) {
	t.Helper()
	if err := Mismatch(d, pathsAndValues...); err != nil {
		t.Errorf("%v\nin %.2000s", err, fmt.Sprint(d))
	}
}

// WantText checks that text has every one of parts.
func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

// WantNoText checks that text has none of parts.
func WantNoText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if at := strings.Index(text, part); at >= 0 {
			t.Errorf("%q is in ...%.300q", part, text[max(at-100, 0):])
		}
	}
}

// WantError looks in the error's text, which opens with the exception's short class name.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	text := err.Error()
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		text += "\n" + thrown.Message
	}
	WantText(t, text, parts...)
}

// WantSet compares two lists in any order.
func WantSet(t testing.TB, got []string, wanted ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(wanted))) {
		t.Errorf("got %q, want %q", got, wanted)
	}
}

// Eventually polls until condition returns nil, and ends the test if that takes longer than [proc.Patience].
func Eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	Check(t, proc.Until(t.Context(), what, condition))
}

// Holds turns a condition into an error, for [Eventually].
func Holds(condition bool) error {
	if !condition {
		return errors.New("not yet")
	}
	return nil
}

// InBackground runs a call that is expected to wait.
func InBackground(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}
