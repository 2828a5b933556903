package place

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/gateway/internal/config"
)

func TestDecide(t *testing.T) {
	to := strings.Fields
	rules := NewRules(&config.Config{
		Clusters: []config.Cluster{{Name: "old"}, {Name: "new"}, {Name: "gpu"}},
		Routes: []config.Route{
			{Match: config.Match{Queue: to("etl* r*"), User: to("bob")}, To: to("gpu")},
			{Match: config.Match{Queue: to("root.etl*")}, To: to("new old")},
			{Match: config.Match{Type: to("spark"), Tag: to("ml-?")}, To: to("gpu new")},
			{Match: config.Match{Name: to(`[nightly]* a\*`)}, To: to("old")},
		},
	})
	for _, c := range []struct {
		job   Job
		unfit string
		want  string
	}{
		{Job{Queue: "etl", User: "bob"}, "", "[gpu]"},
		{Job{Queue: "root.etl.daily"}, "", "[new old]"},
		{Job{Queue: "root.default", User: "bob"}, "", "no route"},
		{Job{Type: "SPARK", Tags: to("x ml-1")}, "", "[gpu new]"},
		{Job{Type: "SPARK", Tags: to("ml-10")}, "", "no route"},
		{Job{Name: "[nightly] a/b\nc"}, "", "[old]"},
		{Job{Name: `a\b`}, "", "[old]"},
		{Job{Name: "n"}, "", "no route"},
		{Job{Queue: "etl", Wish: ` "old", gpu,new,old`}, "", "[old new]"},
		{Job{Queue: "etl", Wish: "gpu"}, "", "route leads only to new, old"},
		{Job{Queue: "etl", Wish: "nwe"}, "", `the nearest is "new"`},
		{Job{Queue: "etl"}, "new", "[old]"},
		{Job{Queue: "etl"}, "new old", "no cluster can run this job: new lacks it; old lacks it"},
	} {
		clusters, err := rules.Decide(&c.job, func(name string) error {
			if strings.Contains(c.unfit, name) {
				return errors.New(name + " lacks it")
			}
			return nil
		})
		if got := fmt.Sprint(clusters, err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s, want %s", c.job, got, c.want)
		}
	}
}
