package relay

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	planVariable   = "YARNGATE_AM_PLAN"
	logDirVariable = "YARNGATE_AM_LOG_DIR"
	// planFormat changes whenever a relay could misread a plan, since an operator may stage one of another version.
	planFormat = 1
	// maxPlanBytes is what fits in one variable. Host names pack well, so that is room for tens of thousands.
	maxPlanBytes, maxUnpackedBytes = 120 << 10, 16 << 20
)

// A Plan is all that the relay is told. It holds no secret. Its fields are between the gateway and its own relay, and may change.
type Plan struct {
	Format     int            `json:"format"`
	Cluster    string         `json:"cluster"`
	Release    string         `json:"release"` // the cluster's
	Job        string         `json:"job"`     // the oldest release that the job's client could be
	Schedulers []string       `json:"schedulers"`
	Overlay    launch.Overlay `json:"overlay"`
	Queue      string         `json:"queue"`
	// The smallest container, which alpha AMs are told.
	MinimumMemory int32 `json:"minimum_memory"`
	MinimumVCores int32 `json:"minimum_vcores"`

	Workers launch.Plan        `json:"workers"`
	Runtime launch.Preparation `json:"runtime"`
	// RuntimeType is how the AM named its runtime, and NodeRuntimes are those that NMs carry out themselves.
	RuntimeType  string           `json:"runtime_type,omitempty"`
	NodeRuntimes []string         `json:"node_runtimes,omitempty"`
	Filler       *launch.Resource `json:"filler,omitempty"` // for a worker that has no resource, where NMs need one

	// Fit, if it is not empty, has the only hosts that may run workers. Unfit has those that are known not to.
	Fit   []string `json:"fit,omitempty"`
	Unfit []string `json:"unfit,omitempty"`
	// PerNode, if set, bounds the workers on one NM. SharedHosts have several NMs, so they are not blacklisted for it.
	PerNode     int      `json:"per_node,omitempty"`
	SharedHosts []string `json:"shared_hosts,omitempty"`
}

// hostTypes has bash's names of processors, by Go's.
var hostTypes = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "powerpc64le", "s390x": "s390x", "riscv64": "riscv64"}

// Apply puts the relay in front of an AM's command. builds has its binary for each processor, by Go's name for that.
func (p Plan) Apply(am *yarnpb.ContainerLaunchContext, builds map[string]launch.Resource) error {
	archs, script := slices.Sorted(maps.Keys(builds)), "case $HOSTTYPE in "
	for _, arch := range archs {
		build := builds[arch]
		if build.Name = "yarngate-am-" + arch; launch.HasResource(am, build.Name) {
			return fmt.Errorf("the job has a local resource called %s, which is the relay's name", build.Name)
		}
		if build.AddTo(am); p.Filler != nil {
			p.Filler = &build
		}
		script += hostTypes[arch] + ") relay=" + build.Name + ";; "
	}
	p.Format = planFormat
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_ = json.NewEncoder(zip).Encode(p) // nothing in it can fail, and nor can a buffer
	_ = zip.Close()
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(text) > maxPlanBytes {
		return fmt.Errorf("the relay's plan has %d bytes, over the limit of %d; it lists %d hosts", len(text), maxPlanBytes, len(p.Fit)+len(p.Unfit))
	}
	launch.Set(am, planVariable, text)
	launch.Set(am, logDirVariable, "<LOG_DIR>")
	launch.Wrap(am, script+`*) echo "yarngate-am: this node is $HOSTTYPE, and the gateway has the relay only for `+strings.Join(archs, " and ")+
		`; put a build for it beside yarngate" | tee "$`+logDirVariable+`/stderr" >&2; exit 1;; esac; exec "$PWD/$relay"`)
	return nil
}

func readPlan(text string) (*Plan, error) {
	p := &Plan{}
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(zip, maxUnpackedBytes)).Decode(p)
	}
	switch {
	case text == "":
		return nil, fmt.Errorf("%s is not set. The gateway adds this program to jobs, and it is not run by hand; a container runtime must pass on the environment", planVariable)
	case err != nil:
		return nil, fmt.Errorf("%s cannot be read: %w", planVariable, err)
	case p.Format != planFormat || len(p.Schedulers) == 0:
		return nil, fmt.Errorf("the plan has format %d, and this relay reads %d; install yarngate and yarngate-am of one version", p.Format, planFormat)
	}
	return p, nil
}
