package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Client calls a gateway. A refusal is an [*Error].
type Client struct {
	Address string       // HOST:PORT, or a URL
	Token   string       // the admin token, for calls that change something
	User    string       // who calls, for a gateway without Kerberos; by default, nobody
	HTTP    *http.Client // http.DefaultClient if it is nil
}

// URL returns the gateway's base URL, with no slash at its end.
func (c *Client) URL() string {
	base := strings.TrimRight(c.Address, "/")
	if !strings.Contains(base, "://") {
		return "http://" + base
	}
	return base
}

// Queue returns one page of the queue.
func (c *Client) Queue(ctx context.Context, query QueueQuery) (*Queue, error) {
	values := url.Values{"user": {query.User}, "after": {query.After}, "limit": {strconv.Itoa(query.Limit)}}
	return call[Queue](ctx, c, http.MethodGet, "queue?"+values.Encode(), nil)
}

// Cancel kills a job that no RM has saved yet.
func (c *Client) Cancel(ctx context.Context, id string) (*Job, error) {
	return call[Job](ctx, c, http.MethodPost, "queue/"+url.PathEscape(id)+"/cancel", nil)
}

// Release lets jobs that were restored from a backup be sent.
func (c *Client) Release(ctx context.Context, release Release) (*Released, error) {
	return call[Released](ctx, c, http.MethodPost, "queue/release", release)
}

// Backup has the gateway write a copy of its state into its state folder. The copy holds secrets, so it is not sent.
func (c *Client) Backup(ctx context.Context) (*Backup, error) {
	return call[Backup](ctx, c, http.MethodPost, "state/backup", nil)
}

// call decodes a reply into a T if its status is 200 or one of answers. Any other reply is an [*Error].
func call[T any](ctx context.Context, c *Client, method, path string, body any, answers ...int) (*T, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL()+"/api/v1/"+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.User != "" {
		query := request.URL.Query()
		query.Set("user.name", c.User)
		request.URL.RawQuery = query.Encode()
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply := new(T)
	failure := &Error{Status: response.StatusCode}
	answered := response.StatusCode == http.StatusOK || slices.Contains(answers, response.StatusCode)
	if answered && json.NewDecoder(response.Body).Decode(reply) == nil {
		return reply, nil
	}
	if answered || json.NewDecoder(response.Body).Decode(failure) != nil || failure.Message == "" {
		failure.Message = fmt.Sprintf("%s answers %s, and not as a yarngate does", c.Address, response.Status)
	}
	return nil, failure
}
