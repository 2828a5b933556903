package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/internal/memnet"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/yarn"
)

// The servers' addresses, on a network in memory.
const (
	dead     = "127.0.0.1:9001"
	standby  = "127.0.0.1:9002"
	active   = "127.0.0.1:9003"
	dataNode = "127.0.0.1:9004"
)

// inMemory runs a test beside the others, with a network and a clock of its own.
func inMemory(t *testing.T, test func(ctx context.Context, t *testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		memory := memnet.New()
		defer memory.Close()
		test(memory.Context(t.Context()), t)
	})
}

func serve(ctx context.Context, t *testing.T, address string, handler http.HandlerFunc) {
	listener, err := network.Listen(ctx, address)
	check(t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func exception(class string) string {
	return `{"RemoteException": {"exception": "` + class + `", "message": "why\n\tat a.stack.Trace"}}`
}

func TestWebHDFSFindsTheActiveNameNodeAndUploadsToADataNode(t *testing.T) {
	inMemory(t, func(ctx context.Context, t *testing.T) {
		requests := make(chan string, 10)
		record := func(r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			requests <- strings.TrimSpace(fmt.Sprintln(r.Method, r.URL, string(body)))
		}
		serve(ctx, t, standby, reply(http.StatusForbidden, exception("StandbyException")))
		serve(ctx, t, dataNode, func(_ http.ResponseWriter, r *http.Request) { record(r) })
		serve(ctx, t, active, func(w http.ResponseWriter, r *http.Request) {
			record(r)
			switch r.URL.Query().Get("op") {
			case "CREATE":
				http.Redirect(w, r, "http://"+dataNode+"/upload", http.StatusTemporaryRedirect)
			case "GETFILESTATUS":
				_, _ = io.WriteString(w, `{"FileStatus":
					{"length": 7, "modificationTime": 1234, "permission": "1640", "owner": "alice"}}`)
			case "LISTSTATUS":
				_, _ = io.WriteString(w, `{"FileStatuses": {"FileStatus": [{"pathSuffix": "a b"}]}}`)
			}
		})
		client := Client{User: "alice", NameNodes: func(string, bool) []string {
			return []string{dead, standby, active}
		}}
		folder := Split("webhdfs://service/stage")
		info, err := client.Create(ctx, folder.Join("a b"), 0o640, []byte("content"))
		check(t, err)
		if info != (Info{Size: 7, Timestamp: 1234, Mode: fs.ModeSticky | 0o640, Owner: "alice"}) {
			t.Errorf("the file is %+v", info)
		}
		if names, err := client.List(ctx, folder); err != nil || !slices.Equal(names, []string{"a b"}) {
			t.Errorf("the folder has %v, %v", names, err)
		}
		check(t, client.Rename(ctx, folder.Join("a b"), folder.Join("c")))
		check(t, client.Remove(ctx, folder.Join("c")))
		for _, want := range []string{
			"PUT /webhdfs/v1/stage/a%20b?op=CREATE&permission=640&user.name=alice",
			"PUT /upload content",
			"GET /webhdfs/v1/stage/a%20b?op=GETFILESTATUS&user.name=alice",
			"GET /webhdfs/v1/stage?op=LISTSTATUS&user.name=alice",
			"PUT /webhdfs/v1/stage/a%20b?destination=%2Fstage%2Fc&op=RENAME&user.name=alice",
			"DELETE /webhdfs/v1/stage/c?op=DELETE&user.name=alice",
		} {
			if got := <-requests; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	})
}

func TestWebHDFSTellsARefusalFromAnOutage(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   string // the end of the message
		wraps  error
	}{
		{404, exception("FileNotFoundException"), "does not exist", fs.ErrNotExist},
		{403, exception("AccessControlException"), "AccessControlException: why", nil},
		{403, exception("SafeModeException"), "why", yarn.ErrUnavailable},
		{403, "", "cannot log in: 403 Forbidden", yarn.ErrUnavailable},
		{401, "", "cannot log in: 401 Unauthorized", yarn.ErrUnavailable},
		{502, "<html>", "502 Bad Gateway", yarn.ErrUnavailable},
		{404, "<html>", "WebHDFS answers 404 Not Found", nil},
		{200, "<html>", "the server is not WebHDFS", nil},
		{200, `{"boolean": false}`, "the NameNode did not do it", nil},
	} {
		t.Run(c.want, func(t *testing.T) {
			inMemory(t, func(ctx context.Context, t *testing.T) {
				serve(ctx, t, active, reply(c.status, c.body))
				_, err := Client{User: "alice"}.Stat(ctx, Split("webhdfs://"+active+"/a"))
				if !strings.HasSuffix(fmt.Sprint(err), c.want) {
					t.Errorf("got %v", err)
				}
				for _, kind := range []error{fs.ErrNotExist, yarn.ErrUnavailable} {
					if errors.Is(err, kind) != errors.Is(c.wraps, kind) {
						t.Errorf("%v, where it should wrap %v", err, c.wraps)
					}
				}
			})
		})
	}
}

func TestANameNodeThatIsDownOrSilentIsUnavailable(t *testing.T) {
	for _, scheme := range []string{"hdfs", "webhdfs", "swebhdfs"} {
		t.Run(scheme, func(t *testing.T) {
			inMemory(t, func(ctx context.Context, t *testing.T) {
				listener, err := network.Listen(ctx, active) // which accepts nothing
				check(t, err)
				defer listener.Close()
				if scheme == "hdfs" {
					// After a second, the library's lease renewal waits for a mutex that the stalled call has, and
					// that stops a simulated clock.
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, 500*time.Millisecond)
					defer cancel()
				}
				for _, address := range []string{dead, active} {
					began := time.Now()
					_, err := Client{User: "alice"}.Stat(ctx, Split(scheme+"://"+address+"/a"))
					if !errors.Is(err, yarn.ErrUnavailable) || time.Since(began) > timeout {
						t.Errorf("%s gives %v after %s", address, err, time.Since(began))
					}
				}
			})
		})
	}
}
