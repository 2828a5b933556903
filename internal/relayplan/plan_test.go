package relayplan

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/launchedit"
)

// packJSON packs a plan as another version of the gateway might have written it.
func packJSON(text string) string {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = zip.Write([]byte(text))
	_ = zip.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func TestAPlanIsReadAsItWasPacked(t *testing.T) {
	plan := Plan{
		Cluster:         "a",
		Schedulers:      []string{"rm1:8030", ":8030"},
		Workers:         launchedit.Plan{Env: map[string]string{"SITE": `"$HOME"`}},
		IneligibleHosts: []string{"spot1"},
		PerNode:         2,
	}
	packed, err := plan.Pack()
	if err != nil {
		t.Fatal(err)
	}
	plan.Format = planFormat
	if read, err := Read(packed); err != nil || !reflect.DeepEqual(read, &plan) {
		t.Errorf("got %+v, %v; want %+v", read, err, plan)
	}
}

// A staged relay may be of another build than the gateway, so the keys of one format must not change.
func TestTheKeysOfAFormatStay(t *testing.T) {
	const text = `{"format":2,"schedulers":["rm:1"],"fit":["a"],"unfit":["b"],"filler":{"name":"f"}}`
	want := &Plan{
		Format:              2,
		Schedulers:          []string{"rm:1"},
		EligibleHosts:       []string{"a"},
		IneligibleHosts:     []string{"b"},
		PlaceholderResource: &launchedit.Resource{Name: "f"},
	}
	if read, err := Read(packJSON(text)); err != nil || !reflect.DeepEqual(read, want) {
		t.Errorf("got %+v, %v; want %+v", read, err, want)
	}
}

func TestAPlanThatCannotBeUsedIsRefused(t *testing.T) {
	for _, c := range []struct{ name, packed, want string }{
		{"none", "", "is not set"},
		{"not gzip", "AAAA", "cannot be read"},
		{"not JSON", packJSON("plan"), "cannot be read"},
		{"another format", packJSON(`{"format":1,"schedulers":["rm:1"]}`), "has format 1, and this relay reads 2"},
		{"no scheduler", packJSON(`{"format":2}`), "names no scheduler"},
	} {
		if _, err := Read(c.packed); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
	}
}

func TestAPlanCannotUnpackWithoutLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds under the race detector")
	}
	oversize := `{"format":2,"schedulers":["rm:1"],"queue":"` + strings.Repeat("q", maxUnpackedBytes) + `"}`
	if _, err := Read(packJSON(oversize)); err == nil || !strings.Contains(err.Error(), "cannot be read") {
		t.Errorf("got %v", err)
	}
}

func TestAPlanMustFitInOneVariable(t *testing.T) {
	var regular, random Plan
	for i := range 10_000 {
		regular.EligibleHosts = append(regular.EligibleHosts, fmt.Sprintf("worker-%05d.example.com", i))
		random.IneligibleHosts = append(random.IneligibleHosts, rand.Text())
	}
	if _, err := regular.Pack(); err != nil {
		t.Errorf("names that compress well: %v", err)
	}
	const want = "over the limit of 122880; it lists 10000 hosts"
	if _, err := random.Pack(); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("names that do not: got %v, want %q", err, want)
	}
}
