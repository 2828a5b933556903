package httpapi

import (
	"io"
	"net/http"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/internal/budget"
)

const (
	// smallBody is not counted, since a connection has one request at a time.
	smallBody = 64 << 10
	// bodyCopies allows for a body's text, its tree, and the message that is made of it.
	bodyCopies = 4
)

// counted charges a request's body to its caller, and gives it a lease for its work.
func (a *API) counted(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user := callerOf(r).Short()
		request, work := a.Memory.Requests.Lease(user), a.Memory.Work.Lease(user)
		defer request.Close()
		defer work.Close()
		size := r.ContentLength
		if limit := a.bodyLimit(r); size < 0 || size > limit {
			size = limit
		}
		r.Body = &countedBody{ReadCloser: r.Body, takeRoom: func() error {
			return clientrm.AwaitRoom(r.Context(), &request, bodyCopies*size)
		}}
		next.ServeHTTP(w, r.WithContext(budget.With(r.Context(), &work)))
	}
}

// A countedBody takes room for all of itself once it has turned out to be large.
type countedBody struct {
	io.ReadCloser
	takeRoom func() error
	read     int
}

func (b *countedBody) Read(into []byte) (int, error) {
	if b.read > smallBody {
		if err := b.takeRoom(); err != nil {
			return 0, err
		}
	}
	n, err := b.ReadCloser.Read(into)
	b.read += n
	return n, err
}

// awaitRoomForPage allows for a page's records, what is made of them, and its JSON.
func awaitRoomForPage(r *http.Request, jobs int) error {
	const bytesPerJob = 6 << 10
	return clientrm.AwaitRoom(r.Context(), budget.Of(r.Context()), int64(jobs)*bytesPerJob)
}
