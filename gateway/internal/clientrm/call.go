package clientrm

import (
	"time"

	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// A Call is one request, from RPC or from the REST API.
type Call struct {
	Method  string
	Request []byte // in the newest schema
	Body    []byte // as the client sent it
	// Untranslated marks a method that no schema knows. Request is then Body.
	Untranslated bool

	User    auth.User
	Login   hrpc.Method
	Address string
	Dialect hrpc.Dialect
	Client  *translators.Adapter // for the releases that the caller could be

	// Began is when the call came, and Until when it must be answered, even if what it needs is still unavailable.
	Began, Until time.Time
	// Info has what a handler knows and the reply's newest form lacks, for an old client's form of it.
	Info translators.CallInfo

	// Memory is for a handler that needs much. It may be nil.
	Memory *budget.Lease
	// Scratch is room for a reply that nothing keeps. It may be nil.
	Scratch []byte
	// FirstFailure is the error of [Service.ForwardPoll], if that has tried this poll. It stands for the first attempt.
	FirstFailure error
	// IsFromWatch is set of a poll that its cluster's watch has answered.
	IsFromWatch bool

	scope    string // of its admission
	isShared bool   // with a goroutine that may outlast its handler
}

// IsSpent tells, of a call that has been handled, whether nothing has kept any part of it. That is known only of polls.
func (c *Call) IsSpent() bool { return c.Method == yarn.GetApplicationReport && !c.isShared }

// applicationPaths leads through a request's fields to the id of the application that it is about.
var applicationPaths = map[string][]wire.Number{
	yarn.GetApplicationReport:        {1},
	yarn.ForceKillApplication:        {1},
	yarn.MoveApplicationAcrossQueues: {1},
	yarn.UpdateApplicationPriority:   {1},
	yarn.UpdateApplicationTimeouts:   {1},
	yarn.GetApplicationAttempts:      {1},
	yarn.SubmitApplication:           {1, 1},
	yarn.GetApplicationAttemptReport: {1, 1},
	yarn.FailApplicationAttempt:      {1, 1},
	yarn.GetContainers:               {1, 1},
	yarn.SignalToContainer:           {1, 2, 1},
	yarn.GetContainerReport:          {1, 2, 1},
}

// Application returns the one that the call is about.
func (c *Call) Application() (id yarn.AppID, found bool) {
	path := applicationPaths[c.Method]
	if path == nil {
		return id, false
	}
	return yarn.ReadID(c.Request, path...)
}
