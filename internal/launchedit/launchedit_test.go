package launchedit

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func init() {
	_ = flag.Set("rapid.seed", "1") // unless the command line says otherwise
}

func release(name string) *schemas.Release {
	r, _ := schemas.Embedded().Find(name)
	return r
}

func container(command string, env ...string) *yarnpb.ContainerLaunchContext {
	c := &yarnpb.ContainerLaunchContext{Command: []string{command}}
	for pair := range slices.Chunk(env, 2) {
		Set(c, pair[0], pair[1])
	}
	return c
}

// run writes and runs the script that an NM of the release would. It exports in reverse, since no order is promised.
func run(dir string, c *yarnpb.ContainerLaunchContext, cluster string) string {
	expand := func(source string) string {
		source = strings.ReplaceAll(source, "<LOG_DIR>", "/logs")
		if release(cluster).Has(schemas.ExpandsMarkers) {
			return strings.NewReplacer("<CPS>", ":", "{{", "$", "}}", "").Replace(source)
		}
		return source
	}
	script, env := "", Environment(c)
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(env))) {
		script += "export " + name + `="` + expand(env[name]) + "\"\n"
	}
	command := exec.Command("bash")
	command.Stdin = strings.NewReader(script + `exec /bin/bash -c "` + expand(strings.Join(c.Command, " ")) + `"`)
	command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=/home"}
	output, _ := command.CombinedOutput()
	return strings.ReplaceAll(strings.TrimSuffix(string(output), "\n"), dir, "DIR")
}

func TestApply(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "container_1")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	libs := Resource{Name: "libs", ClassPath: []string{"*", "."}}
	own := container("printenv CLASSPATH", "CLASSPATH", "a")
	Resource{Name: "libs"}.AddTo(own)
	for _, c := range []struct {
		job, cluster string
		plan         Plan
		context      *yarnpb.ContainerLaunchContext
		want         string
	}{
		{"3.4.2", "2.2.0", Plan{}, container("echo {{HOME}}x <ADD_OPENS> $A", "A", "a<CPS>{{HOME}}"), "/homex a:/home"},
		{
			"3.4.2", "3.3.6", Plan{}, container("<ADD_OPENS> printenv JDK_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "-ea"),
			"-ea " + addOpens,
		},
		{"2.2.0", "2.2.0", Plan{}, container("printenv A", "A", `{\"a\":{\"b\":1}}`), `{"a":{"b":1}}`},
		{"2.0.5-alpha", "3.4.2", Plan{}, container("printenv A", "A", `{\"a\":{\"b\":1}}`), `{"a":{"b":1}}`},
		{
			"2.0.5-alpha", "3.4.2", Plan{MaxAttempts: 2},
			container("echo $AM_CONTAINER_ID ${YARN_LOCAL_DIRS}/container_1"), "container_1 DIR",
		},
		{
			"2.2.0", "2.0.5-alpha", Plan{MaxAttempts: 3},
			container("echo $CONTAINER_ID $LOG_DIRS $MAX_APP_ATTEMPTS $LOCAL_DIRS/container_1"),
			"container_1 /logs 3 DIR",
		},
		{
			"2.7.7", "2.7.7", Plan{Env: map[string]string{"A": "/a", "B": "$A/b", "OWN": "theirs", "LOOP": "$LOOP+"}},
			container("printenv Z", "Z", `$B:${B}:{{B}}:$BB:\$B:$LOOP:$ZOWN`, "OWN", "x"), "/a/b:/a/b:/a/b::$B:+:",
		},
		{
			"2.7.7", "2.7.7", Plan{Env: map[string]string{"OWN": "theirs"}}, container("printenv OWN", "OWN", "mine"),
			"mine",
		},
		{
			"2.7.7", "2.7.7", Plan{Env: map[string]string{"LIBS": "/site"}},
			container("printenv Z", "LIBS", "${LIBS}:own", "Z", "$LIBS"), "/site:own",
		},
		{
			"2.7.7", "2.7.7", Plan{Settings: map[string]string{"hdp.version": "2.6$"}},
			container("printenv A", "A", "/hdp/${hdp.version}/lib"), "/hdp/2.6$/lib",
		},
		{
			"2.7.7", "2.7.7", Plan{Resources: []Resource{libs}}, container("printenv CLASSPATH", "CLASSPATH", "a"),
			"a:DIR/libs/*:DIR/libs",
		},
		{
			"2.7.7", "2.7.7", Plan{Resources: []Resource{libs}}, container("printenv CLASSPATH"),
			"DIR:DIR/libs/*:DIR/libs",
		},
		{"2.7.7", "2.7.7", Plan{Resources: []Resource{libs}}, own, "a"},
	} {
		if err := c.plan.Apply(c.context, release(c.job), release(c.cluster)); err != nil {
			t.Fatal(err)
		}
		if got := run(dir, c.context, c.cluster); got != c.want {
			t.Errorf("%s on %s: %v printed %q, want %q", c.job, c.cluster, c.context, got, c.want)
		}
	}
}

func TestAContextThatNeedsNoChangeGetsNone(t *testing.T) {
	for _, r := range schemas.Embedded().Releases() {
		given := container(`echo $HOME \"a\"`, "B", "$A", "A", `{\"a\":{}}`)
		edited := proto.CloneOf(given)
		if err := (&Plan{MaxAttempts: 2}).Apply(edited, r, r); err != nil {
			t.Fatal(err)
		}
		ApplyRuntime(edited, launch.Preparation{})
		if !proto.Equal(given, edited) {
			t.Errorf("%s: %v", r, edited)
		}
	}
}

func TestWrappersKeepTheCommandAndItsExitCode(t *testing.T) {
	dir := t.TempDir()
	c := container(`echo \"$HOME  x\" '\$B' \$B \$JAVA_TOOL_OPTIONS; cat .yarngate/pins`, "JAVA_TOOL_OPTIONS", "-ea")
	Wrap(c, AddAgent(c, Pins{Schedulers: []string{"a:1", "b:2"}, Set: map[string]string{"k": "a'<${b}}\n"}})+"exec")
	ApplyRuntime(c, launch.Preparation{Wrapper: "env B=b"})
	want := `/home  x $B b -javaagent:DIR/.yarngate/agent.jar=DIR/.yarngate/pins -ea
schedulers=a:1,b:2
set.k=a'<${b}}\n`
	if got := run(dir, c, "3.4.2"); got != want {
		t.Errorf("got %s", got)
	}
	c = container("exit 7")
	Wrap(c, AddAgent(c, Pins{})+"exec")
	Wrap(c, `f() { "$@"; echo $?; }; f`)
	if run(dir, c, "2.2.0") != "7" {
		t.Errorf("the exit code is %s", run(dir, c, "2.2.0"))
	}
}

func TestAJobsValuesReachARuntimeAsData(t *testing.T) {
	dir := t.TempDir()
	runtime := NewCommandRuntime("box", nil, []string{"IMAGE"}, []string{"env", "SEEN=<${IMAGE}> in ${HOME}"})
	words := strings.Fields(`' " \ $ ( ) ; { } {{ }} <CPS> <LOG_DIR> $(id) {{HOME}} ${HOME} * ! # é`)
	pieces := rapid.SampledFrom(append(words, " ", "\n", "`id`"))
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "value"), "")
		c := container("printenv SEEN IMAGE", "IMAGE", value, launch.RuntimeVariable, "box")
		prepared, err := runtime.Prepare(Environment(c))
		ApplyRuntime(c, prepared)
		want := "<" + value + "> in /home\n" + value
		if got := run(dir, c, "3.4.2"); err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}

func TestACommandRuntime(t *testing.T) {
	runtime := NewCommandRuntime("box", map[string]string{"IMAGE": "*.sif"}, []string{"IMAGE", "MOUNT"},
		[]string{"box", "${IMAGE}", "--bind=${MOUNT}"})
	for _, c := range []struct{ image, mount, want string }{
		{"a.sif", "-x", "true <nil>"},
		{"a.tar", "/", "false"},
		{"a.sif", "", "needs the variable MOUNT"},
		{"--privileged.sif", "/", "IMAGE starts with '-'"},
	} {
		env := map[string]string{"IMAGE": c.image, "MOUNT": c.mount}
		if _, err := runtime.Prepare(env); !strings.Contains(fmt.Sprint(runtime.Requested(env), err), c.want) {
			t.Errorf("%v: %v, %v", c, runtime.Requested(env), err)
		}
	}
}

// The limit is checked against the running kernel, one byte either side.
func TestWhatCannotLaunchIsFound(t *testing.T) {
	fits := strings.Repeat(`\"`, maxString-len("A="))
	if got := run(t.TempDir(), container("echo ok", "A", fits), "3.4.2"); got != "ok" {
		t.Errorf("the longest variable: %.200s", got)
	}
	if got := run(t.TempDir(), container("echo ok", "A", fits+"x"), "3.4.2"); !strings.Contains(got, "too long") {
		t.Errorf("a longer one: %.200s", got)
	}
	for _, c := range []struct {
		cluster string
		context *yarnpb.ContainerLaunchContext
		want    string
	}{
		{"3.4.2", container("x", "A", fits, "B", `\${a.b} ${C-d.e}`), "[] [] <nil>"},
		{"3.4.2", container("x", "A", fits+"x"), "the variable A has"},
		{"3.4.2", container("x", "MOVED", fits+"${a.b}"), "[] [] <nil>"},
		{"3.4.2", container(fits + "xyz"), "the command has 131072 bytes"},
		{"3.4.2", container("x ${hdp.version}"), "map[hdp.version:2.6] [] [] <nil>"},
		{"2.7.7", container("x", "CLASSPATH", "${a.b}", "Z", "${a.b}"), "[] [] the variable CLASSPATH has ${a.b}"},
		{"2.7.7", container("x", "A", "${a.b}"), "give that key] <nil>"},
		{"3.4.2", container("x", "A", "${a.b}"), "[] [] the variable A has ${a.b}"},
		{"3.4.2", container("x", "a.b", ""), `[] [] bash cannot export a variable called "a.b"`},
		{"3.4.2", container("x", "CLASSPATH", "a;b"), "[CLASSPATH is joined with ';'"},
		{"3.4.2", container("x", "A", `5" disk`), "the variable A has a quote that is never closed"},
		{"3.4.2", container("x", "A", `C:\`), "the variable A has a quote"},
		{"3.4.2", container(`say "it's"`), "the command has a quote"},
		{"3.4.2", container(`say "a" 'b' \"c`, "A", `"'"'"`, "MOVED", `"`), "[] [] <nil>"},
		{
			"3.4.2",
			container(`echo $(echo 'x${a.b}')`, "A", `${X:-"it's"}`, "B", `${HOME:-${a.b}}`, "C", `"'${a.b}'"`),
			"[] [] <nil>",
		},
		{"3.4.2", container(`echo $(echo '${a.b}')`, "A", "${a.b}"), "the variable A has ${a.b}"},
		{"3.4.2", container(`%JAVA_HOME%/bin/java`), "the command has %JAVA_HOME%, as on Windows"},
		{"3.4.2", container(`date +%Y%m%d -Dpattern=%C3%A9%AB%`), "[] [] <nil>"},
		{"2.0.2-alpha", container("x"), "no local resource] <nil>"},
		{
			"3.4.2",
			&yarnpb.ContainerLaunchContext{LocalResources: []*yarnpb.StringLocalResourceMap{{Key: new("app.jar")}}},
			`"app.jar" lacks`,
		},
	} {
		in, err := Inspect(c.context)
		got := fmt.Sprint(err)
		if err == nil {
			settings, warnings, err := in.On(Node{
				Release: release(c.cluster),
				Moves:   func(name string) bool { return name == "MOVED" },
				Quoted:  func(string) bool { return false },
				Setting: func(key string) string { return map[string]string{"hdp.version": "2.6"}[key] },
			})
			got = fmt.Sprint(settings, in.Warnings, warnings, err)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%.100v on %s: got %s, want %s", c.context.String(), c.cluster, got, c.want)
		}
	}
}

// bash is the judge: whatever it runs from an NM's script must not be refused.
func TestNothingThatANodeRunsIsRefused(t *testing.T) {
	dir := t.TempDir()
	pieces := rapid.SampledFrom([]string{
		`"`, `'`, `\`, " ", "x", "#", "${a.b}", "${X:-", "${HOME:-", "}", "$(echo ", ")", "`",
	})
	rapid.Check(t, func(t *rapid.T) {
		c := container("echo ran", "A", strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "value"), ""))
		in, err := Inspect(c)
		if err == nil {
			never := func(string) bool { return false }
			noSetting := func(string) string { return "" }
			_, _, err = in.On(Node{Release: release("3.4.2"), Moves: never, Quoted: never, Setting: noSetting})
		}
		if got := run(dir, c, "3.4.2"); err != nil && got == "ran" {
			t.Fatalf("bash runs it, and it is refused: %v", err)
		}
	})
}
