package relay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/credentials"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/proc"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Under the relay's name, this binary is the relay.
func TestMain(m *testing.M) {
	if strings.HasPrefix(filepath.Base(os.Args[0]), "yarngate-am") {
		os.Exit(Run(os.Args[1:]))
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func methodOf(name string) (protoreflect.ServiceDescriptor, protoreflect.MethodDescriptor) {
	newest := schemas.Newest()
	services := []protoreflect.ServiceDescriptor{
		newest.MasterService(), newest.ContainerService(), newest.ClientService(),
	}
	for _, service := range services {
		if method := service.Methods().ByName(protoreflect.Name(name)); method != nil {
			return service, method
		}
	}
	panic("no method is called " + name)
}

func parse(declared protoreflect.MessageDescriptor, text string) []byte {
	message := must(decodeAs(declared, nil))
	if err := (prototext.UnmarshalOptions{AllowPartial: true}).Unmarshal([]byte(text), message); err != nil {
		panic(err)
	}
	return yarn.Encode(message)
}

func show(declared protoreflect.MessageDescriptor, data []byte) string {
	return strings.Join(strings.Fields(prototext.MarshalOptions{}.Format(must(decodeAs(declared, data)))), " ")
}

const realPassword = "the real password"

// A peer is a scheduler or an NM of IPC 9 that answers from a script. It takes only the real password.
type peer struct {
	address string
	open    atomic.Bool // it needs no token, as an RM's client port
	mu      sync.Mutex
	// Each reply is in protobuf's text format, or is "!" and an exception's class. After the last, replies are empty.
	replies []string
	heard   []string
	logins  []string
}

func listen(t testing.TB, serve func(net.Conn)) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func startPeer(t testing.TB) *peer {
	p := &peer{}
	lookUp := func(identifier []byte) ([]byte, string, string, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.logins = append(p.logins, string(identifier))
		return []byte(realPassword), "attempt", "", nil
	}
	server := &hrpc.Server{
		Offers: []hrpc.Offer{hrpc.TokenOffer(hrpc.Authentication, lookUp)},
		Simple: func(hrpc.Dialect) bool { return p.open.Load() },
		Accept: func(hrpc.Peer, net.Addr) hrpc.Handler { return p.answer },
	}
	p.address = listen(t, func(conn net.Conn) { _ = server.ServeConn(t.Context(), conn) })
	return p
}

func (p *peer) answer(_ context.Context, call *hrpc.Call) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.replies) == 0 {
		return nil, nil
	}
	_, method := methodOf(call.Method)
	reply := p.replies[0]
	p.replies = p.replies[1:]
	p.heard = append(p.heard, call.Method+" "+show(method.Input(), call.Body))
	if class, throws := strings.CutPrefix(reply, "!"); throws {
		return nil, &hrpc.Error{Class: class, Message: "the peer's own words"}
	}
	return parse(method.Output(), reply), nil
}

// will sets the next replies, and returns the function that gives the requests which they answered.
func (p *peer) will(replies ...string) func() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replies = replies
	p.heard = nil
	return func() string {
		p.mu.Lock()
		defer p.mu.Unlock()
		return strings.Join(p.heard, "\n")
	}
}

// A container runs a command behind the relay, from the script that an NM would write.
type container struct {
	*proc.Process
	t   testing.TB
	dir string
}

// A start says how a container gets the relay.
type start struct {
	need   relayplan.Need
	source relayplan.Source
	binary string // the staged one, if source is empty
}

func staged(binary string) start { return start{need: relayplan.Need{Required: true}, binary: binary} }

func prepareContainer(
	t testing.TB, how start, plan relayplan.Plan, command string, env ...string,
) (dir string, launcher *exec.Cmd) {
	dir = t.TempDir()
	held := credentials.Credentials{Tokens: []credentials.Entry{
		{Token: &yarnpb.Token{Identifier: []byte("first"), Password: []byte(realPassword), Kind: new(amTokenKind)}},
		{Alias: "hdfs", Token: &yarnpb.Token{Kind: new("HDFS_DELEGATION_TOKEN")}},
	}}
	check(t, os.WriteFile(filepath.Join(dir, "container_tokens"), held.Encode(), 0o600))
	if how.binary != "" {
		check(t, os.Symlink(how.binary, filepath.Join(dir, "yarngate-am-"+runtime.GOARCH)))
		how.source.Staged = map[string]launchedit.Resource{runtime.GOARCH: {}}
	}
	am := &yarnpb.ContainerLaunchContext{Command: []string{command}}
	plan.Cluster = "a"
	plan.Release = cmp.Or(plan.Release, "3.4.2")
	plan.Job = cmp.Or(plan.Job, "2.2.0")
	launchedit.Wrap(am, launchedit.AddAgent(am, launchedit.Pins{})+must(plan.Apply(am, how.need, how.source))+"exec")
	script := "export CONTAINER_ID=container_e17_5_0006_01_000001 HADOOP_TOKEN_FILE_LOCATION=$PWD/container_tokens " +
		"GORACE=atexit_sleep_ms=0\n"
	for name, value := range launchedit.Environment(am) {
		script += fmt.Sprintf("export %s=\"%s\"\n", name, strings.ReplaceAll(value, "<LOG_DIR>", dir))
	}
	script += "export " + strings.Join(append(env, "USER=alice"), " ") + "\n"
	script += `exec /bin/bash -c "` + strings.Join(am.Command, " ") + `"`
	launcher = exec.Command("bash", "-c", script)
	launcher.Dir = dir
	return dir, launcher
}

func startContainer(t testing.TB, how start, plan relayplan.Plan, command string, env ...string) *container {
	dir, launcher := prepareContainer(t, how, plan, command, env...)
	c := &container{must(proc.Start(launcher, filepath.Join(dir, "prelaunch.err"))), t, dir}
	t.Cleanup(c.Kill)
	return c
}

// relayPID is that of a relay which has started.
func (c *container) relayPID() int {
	return must(strconv.Atoi(regexp.MustCompile(`pid=(\d+)`).FindStringSubmatch(c.read("yarngate-am.log"))[1]))
}

// serving is a gateway's route for one build.
func serving(t testing.TB, binary string) relayplan.Source {
	content := must(os.ReadFile(binary))
	hash := fmt.Sprintf("%x", sha256.Sum256(content))
	routes := http.NewServeMux()
	routes.HandleFunc(relayplan.Route+hash, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
	routes.HandleFunc(relayplan.Route+"damaged", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(content[:1000])
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return relayplan.Source{Gateway: server.Listener.Addr().String(), Hashes: map[string]string{runtime.GOARCH: hash}}
}

func (c *container) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(text)
}

// An am is this process, acting from inside a container whose own command only waits.
type am struct {
	*container
	env, socks string
	token      *yarnpb.Token
	clients    map[string]*hrpc.Client
}

func startAM(t testing.TB, binary string, plan relayplan.Plan, env ...string) *am {
	const command = "echo earlier >stderr; env >env.part; mv env.part env; exec sleep 300"
	c := startContainer(t, staged(binary), plan, command, env...)
	started := func() error { return second(os.Stat(filepath.Join(c.dir, "env"))) }
	check(t, c.Await(t.Context(), "the AM's start", started))
	tokens := must(credentials.Parse([]byte(c.read(".yarngate/tokens")))).Tokens
	return &am{
		container: c,
		env:       c.read("env"),
		socks:     regexp.MustCompile(`relay=(\S+)`).FindStringSubmatch(c.read(launchedit.PinsFile))[1],
		token:     tokens[len(tokens)-1].Token,
		clients:   map[string]*hrpc.Client{},
	}
}

func second[T any](_ T, err error) error { return err }

// connect speaks SOCKS as Java does.
func (a *am) connect(target string) net.Conn {
	conn := must(net.Dial("tcp", a.socks))
	address := netip.MustParseAddrPort(target)
	request := append([]byte{5, 2, 0, 2, 5, 1, 0, 1}, address.Addr().AsSlice()...)
	must(conn.Write(binary.BigEndian.AppendUint16(request, address.Port())))
	must(io.ReadFull(conn, make([]byte, 12)))
	return conn
}

// through returns an address that leads to target through the relay.
func (a *am) through(target string) string {
	return listen(a.t, func(conn net.Conn) {
		defer conn.Close()
		relayed := a.connect(target)
		go func() {
			_, _ = io.Copy(relayed, conn)
			relayed.Close()
		}()
		_, _ = io.Copy(conn, relayed)
	})
}

// call returns the reply in text form, or the error.
func (a *am) call(to *peer, name, request string) string {
	service, method := methodOf(name)
	if a.clients[to.address] == nil {
		login := hrpc.TokenLogin(a.token.GetIdentifier(), a.token.GetPassword(), hrpc.Authentication)
		as := hrpc.Peer{Dialect: hrpc.IPC9, Protocol: schemas.Protocol(service)}
		a.clients[to.address] = must(login.Dial(a.t.Context(), a.through(to.address), as))
		a.t.Cleanup(a.clients[to.address].Close)
	}
	reply, err := a.clients[to.address].Call(a.t.Context(), name, parse(method.Input(), request))
	if err != nil {
		return err.Error()
	}
	return show(method.Output(), reply)
}

// expect takes parts that text must have, and after a "!" those that it must not.
func expect(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if absent, unwanted := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == unwanted {
			t.Errorf("want %q of\n%s", part, text)
		}
	}
}
