package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/internal/proc"
)

// A collector is a real OpenTelemetry Collector that writes what it receives to a file.
type collector struct {
	*proc.Process
	grpc, http, file string
}

var buildCollector = sync.OnceValues(func() (string, error) {
	path := filepath.Join(WorkDir, "collector")
	if output, err := exec.Command("go", "build", "-C", "collector", "-o", path).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the collector: %w\n%s", err, output)
	}
	return path, nil
})

func startCollector(t testing.TB) *collector {
	t.Helper()
	if testing.Short() {
		t.Skip("the collector, which is slow to build, is left out with -short")
	}
	dir := t.TempDir()
	c := &collector{grpc: proc.FreeAddress(), http: proc.FreeAddress(), file: filepath.Join(dir, "received.json")}
	settings := fmt.Sprintf(`--config=yaml:{
		receivers: {otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}},
		exporters: {file: {path: %q, flush_interval: 100ms}},
		service: {telemetry: {metrics: {level: none}}, pipelines: {
			traces: {receivers: [otlp], exporters: [file]}, metrics: {receivers: [otlp], exporters: [file]}}}}`,
		c.grpc, c.http, c.file)
	c.Process = Must(proc.Start(exec.Command(Must(buildCollector())(t), settings), filepath.Join(dir, "log")))(t)
	t.Cleanup(c.Kill)
	Check(t, c.Await(t.Context(), "the collector", func() error {
		return Holds(strings.Contains(c.Output(), "Everything is ready"))
	}))
	return c
}

// env points a gateway at the collector.
func (c *collector) env(protocol string) []string {
	address := map[string]string{"grpc": c.grpc, "http/protobuf": c.http}[protocol]
	return []string{
		"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol, "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + address,
		"OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_METRIC_EXPORT_INTERVAL=500",
	}
}

func (c *collector) received() string {
	text, _ := os.ReadFile(c.file)
	return string(text)
}

type span struct {
	TraceID, SpanID, ParentSpanID, Name string
	Attributes                          json.RawMessage
}

// trace returns a line for each span of a trace: the names that lead to it, and then its attributes.
func (c *collector) trace(id string) string {
	spans := map[string]span{}
	for line := range strings.Lines(c.received()) {
		var batch struct {
			ResourceSpans []struct{ ScopeSpans []struct{ Spans []span } }
		}
		// The last line may be half written.
		if !strings.Contains(line, id) || json.Unmarshal([]byte(line), &batch) != nil || batch.ResourceSpans == nil {
			continue
		}
		for _, s := range batch.ResourceSpans[0].ScopeSpans[0].Spans {
			if s.TraceID == id {
				spans[s.SpanID] = s
			}
		}
	}
	var lines []string
	for _, s := range spans {
		line := s.Name + " " + strings.NewReplacer(`{"key":"`, "", `","value":{"stringValue":`, "=",
			`","value":{"arrayValue":{"values":`, "=", `{"stringValue":`,
			"", `"`, "", "}", "").Replace(string(s.Attributes))
		for parent, found := spans[s.ParentSpanID]; found; parent, found = spans[parent.ParentSpanID] {
			line = parent.Name + " > " + line
		}
		lines = append(lines, strings.ReplaceAll(line, "ApplicationClientProtocol/", ""))
	}
	slices.Sort(lines)
	return "\n" + strings.Join(lines, "\n")
}

func (c *collector) awaitTrace(t testing.TB, id string, parts ...string) {
	t.Helper()
	Eventually(t, "the trace", func() error {
		trace := c.trace(id)
		for _, part := range parts {
			if !strings.Contains(trace, part) {
				return fmt.Errorf("%q is not in %s", part, trace)
			}
		}
		return nil
	})
}

// silentServer takes connections and never reads them.
func silentServer(t testing.TB) string {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func traceparent(digit string) (traceID, header string) {
	traceID = strings.Repeat(digit, 32)
	return traceID, "00-" + traceID + "-00f067aa0ba902b7-01"
}
