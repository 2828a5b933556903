package submission

import (
	"fmt"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/translators"
)

// storeOverhead is about what an RM saves beside a submission: its user and a few times.
const storeOverhead = 256

// An encodedRequest is in the newest schema. It is translated once for each release that it is checked against,
// however many clusters run that release and however often the job is placed.
type encodedRequest struct {
	method string
	body   []byte

	mu         sync.Mutex
	translated map[*translators.Adapter]translation
}

type translation struct {
	size int
	err  error
}

func (r *encodedRequest) translate(adapter *translators.Adapter) translation {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.translated == nil {
		r.translated = map[*translators.Adapter]translation{}
	}
	result, known := r.translated[adapter]
	if !known {
		_, body, err := adapter.WriteRequest(r.method, r.body, &translators.CallInfo{})
		result = translation{len(body), err}
		r.translated[adapter] = result
	}
	return result
}

// checkSupported says what the request needs that a cluster lacks. One that was never reached may yet have it all.
// movedBytes of the request will go into files, and not to the RM.
func (r *encodedRequest) checkSupported(c *cluster.Cluster, movedBytes int) error {
	size := len(r.body)
	limit := c.MaxSubmission()
	if profile := c.Profile(); profile != nil {
		result := r.translate(profile.Adapter)
		if result.err != nil {
			return profile.Explain(c.Name, result.err)
		}
		size = result.size
		limit = profile.Store.MaxSubmission
	}
	size += storeOverhead - movedBytes
	if limit > 0 && int64(size) > limit {
		return fmt.Errorf("cluster %q can store at most %d bytes for a job, and this one needs %d", c.Name, limit, size)
	}
	return nil
}
