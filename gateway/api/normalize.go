package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
)

// An Ask is a request for one container.
type Ask struct {
	Cluster   string            `json:"cluster,omitempty"`   // every cluster, if it is empty
	Queue     string            `json:"queue,omitempty"`     // "default"
	User      string            `json:"user,omitempty"`      // whose mappings apply; by default, none do
	Container string            `json:"container,omitempty"` // AM, or Worker, which is the default
	Resources map[string]Amount `json:"resources"`           // such as "memory-mb"; one that is left out is 0
}

// The kinds of container. Some releases round them differently.
const (
	AM     = "am"
	Worker = "worker"
)

// An Amount is a number, with or without a unit: 1100, "4g", "100Mi". In JSON it is a number where it has none.
type Amount string

// MarshalJSON writes a number if it can.
func (a Amount) MarshalJSON() ([]byte, error) {
	if number, err := strconv.ParseInt(string(a), 10, 64); err == nil {
		return json.Marshal(number)
	}
	return json.Marshal(string(a))
}

// UnmarshalJSON takes any value, so that the gateway can say what is wrong with it, and where.
func (a *Amount) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(a))
	}
	*a = Amount(data)
	return nil
}

// The outcomes of an [Ask].
const (
	Granted     = "granted"
	Refused     = "refused"
	Unknown     = "unknown"     // the scheduler is none of Hadoop's own
	Unavailable = "unavailable" // the cluster has never been reached
)

// An Answer is what one cluster does with an [Ask].
type Answer struct {
	Cluster string            `json:"cluster"`
	Outcome string            `json:"outcome"`
	Granted map[string]Amount `json:"granted,omitempty"`
	Steps   []string          `json:"steps,omitempty"`
	Error   string            `json:"error,omitempty"` // why nothing is granted
	Field   string            `json:"field,omitempty"` // the part of the ask that is at fault

	Release    string    `json:"release,omitempty"` // whose rules were applied
	AgeSeconds float64   `json:"age_seconds"`       // of the settings
	Stale      string    `json:"stale,omitempty"`   // why they could not be read again
	Settings   []Setting `json:"settings,omitempty"`
	Assumed    []string  `json:"assumed,omitempty"`
}

// A Setting is a value that decides grants, and where it came from.
type Setting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

// Answers is the reply to an [Ask] that names no cluster.
type Answers struct {
	Clusters []Answer `json:"clusters"`
}

// Normalize returns the answer of the ask's cluster, or of each if it names none.
// A cluster's refusal is an answer, not an error.
func (c *Client) Normalize(ctx context.Context, ask Ask) ([]Answer, error) {
	if ask.Cluster == "" {
		all, err := call[Answers](ctx, c, http.MethodPost, "normalize", ask)
		if err != nil {
			return nil, err
		}
		return all.Clusters, nil
	}
	answer, err := call[Answer](ctx, c, http.MethodPost, "normalize", ask,
		http.StatusUnprocessableEntity, http.StatusServiceUnavailable)
	if err != nil {
		return nil, err
	}
	if answer.Outcome == "" && answer.Error != "" { // a 503 of the gateway's own has an [Error] as its body
		return nil, &Error{Status: http.StatusServiceUnavailable, Message: answer.Error}
	}
	return []Answer{*answer}, nil
}
