// Package relayplan is what the gateway tells the relay: the plan, and the script that starts the relay in a container.
package relayplan

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/launchedit"
)

const (
	// Variable holds the packed plan.
	Variable = "YARNGATE_AM_PLAN"
	// logDirVariable holds the folder for the relay's log.
	logDirVariable = "YARNGATE_AM_LOG_DIR"
	// TokenFile is where the relay writes the credentials that the AM is given.
	TokenFile = launchedit.Folder + "/tokens"
	// planFormat changes whenever a relay could misread a plan, since an operator may stage one of another version.
	planFormat = 2
	// maxPlanBytes is what fits in one variable. Host names pack well, so that is room for tens of thousands.
	maxPlanBytes     = 120 << 10
	maxUnpackedBytes = 16 << 20
)

// A Plan is all that the relay is told. It holds no secret. Its fields are between the gateway and its own relay,
// and may change.
type Plan struct {
	Format     int      `json:"format"`
	Cluster    string   `json:"cluster"`
	Release    string   `json:"release"`    // the cluster's
	Job        string   `json:"job"`        // the oldest release that the job's client could be
	Schedulers []string `json:"schedulers"` // as in [launchedit.Pins]
	Queue      string   `json:"queue"`
	// The smallest container, which alpha AMs are told.
	MinimumMemory int32 `json:"minimum_memory"`
	MinimumVCores int32 `json:"minimum_vcores"`

	Workers launchedit.Plan    `json:"workers"`
	Runtime launch.Preparation `json:"runtime"`
	// RuntimeType is how the AM named its runtime. NodeRuntimes are those that the NMs provide themselves, if
	// KnowsRuntimes is set.
	RuntimeType   string   `json:"runtime_type,omitempty"`
	NodeRuntimes  []string `json:"node_runtimes,omitempty"`
	KnowsRuntimes bool     `json:"knows_runtimes,omitempty"`
	// Optional leaves the AM its real token, so that one which misses the agent runs as it would with no relay.
	Optional bool `json:"optional,omitempty"`
	// NeedsPlaceholder is for NMs that start no container without a local resource. [Plan.Apply] then chooses
	// PlaceholderResource.
	NeedsPlaceholder    bool                 `json:"-"`
	PlaceholderResource *launchedit.Resource `json:"filler,omitempty"`

	// Rule, if set, says which nodes may run the job. IneligibleHosts were known to fail it when the job was sent.
	Rule            *constraint.Rule `json:"rule,omitempty"`
	IneligibleHosts []string         `json:"unfit,omitempty"`
	// RMs has the cluster's client addresses if the rule rests on what nodes report, and EligibleHosts then has the
	// hosts that were known to satisfy it. The RM is asked about any other.
	RMs           []string `json:"rms,omitempty"`
	EligibleHosts []string `json:"fit,omitempty"`
	// PerNode, if set, bounds the workers on one NM. SharedHosts have several NMs, so they are not blacklisted for it.
	PerNode     int      `json:"per_node,omitempty"`
	SharedHosts []string `json:"shared_hosts,omitempty"`
}

// gzipWriters are reused, since each takes a megabyte, and most jobs get a plan.
var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Pack encodes the plan as the value of [Variable]: JSON, compressed, in base64.
func (p Plan) Pack() (string, error) {
	p.Format = planFormat
	var packed bytes.Buffer
	zip := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(zip)
	zip.Reset(&packed)
	_ = json.NewEncoder(zip).Encode(p) // nothing in it can fail, and nor can a buffer
	_ = zip.Close()
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(text) > maxPlanBytes {
		return "", fmt.Errorf("the relay's plan has %d bytes, over the limit of %d; it lists %d hosts",
			len(text), maxPlanBytes, len(p.EligibleHosts)+len(p.IneligibleHosts))
	}
	return text, nil
}

// Read undoes [Plan.Pack].
func Read(text string) (*Plan, error) {
	if text == "" {
		return nil, fmt.Errorf("%s is not set. The gateway adds this program to jobs, and it is not run by hand; "+
			"a container runtime must pass on the environment", Variable)
	}
	p := &Plan{}
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(zip, maxUnpackedBytes)).Decode(p)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", Variable, err)
	}
	if p.Format != planFormat {
		return nil, fmt.Errorf("the plan has format %d, and this relay reads %d; "+
			"install yarngate and yarngate-am of one version", p.Format, planFormat)
	}
	if len(p.Schedulers) == 0 {
		return nil, fmt.Errorf("the plan in %s names no scheduler", Variable)
	}
	return p, nil
}
