package hadoop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/kdctest"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

// openJava lets Hadoop's older libraries run on JDK 17.
const openJava = "--add-opens=java.base/java.lang=ALL-UNNAMED"

// ContainerJava has the options of a JVM in a container.
var ContainerJava = strings.Join(append([]string{openJava, "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true"},
	quickStart[1:]...), " ")

// A Launch is one run of a framework's own client.
type Launch struct {
	// Files are what a site hands its users. Jobs are then staged on its file system, and most run on its nodes' jars.
	// Without them, Address is yarn.resourcemanager.address, the only address that the client is given.
	Files   Files
	Address string
	Dir     string            // for its settings, staged files and output
	Env     map[string]string // for the AM
	Worker  string            // the distributed shell's command, with no arguments
	Workers int               // how many the distributed shell has, if not two
	User    string            // if not that of this process
	Queue   string            // of MapReduce, Tez or the distributed shell, if not the default
	Name    string            // of a Tez session or the distributed shell
	KDC     *kdctest.KDC      // if set, the client runs after kinit as alice
	Site    Settings          // more of its yarn-site.xml
	Timeout time.Duration     // how long the client may run, if not proc.Patience
}

// A Framework submits a job, and returns its id and the client's output once that client has ended.
type Framework func(context.Context, Launch) (id, output string, err error)

var applicationID = regexp.MustCompile(`(?:application|job)(_\d+_\d+)`)

// prepare writes the client's settings, and returns its variables.
// By default it runs as the user of this process, who owns what it stages on a local disk.
func (l Launch) prepare(own Files) (env []string, err error) {
	files := l.Files
	if files == nil {
		files = Files{"yarn-site.xml": {"yarn.resourcemanager.address": l.Address}}
	}
	files = files.With(own).With(Files{"yarn-site.xml": l.Site})
	if l.KDC != nil {
		files["core-site.xml"] = secure(l.KDC)
		cache := filepath.Join(l.Dir, "tickets")
		env = append(env, "KRB5CCNAME="+cache)
		err := errors.Join(joinRealm(l.conf(), l.KDC),
			l.KDC.Command("kinit", "-c", cache, "-k", "-t", l.KDC.Keytab("alice"), "alice").Run())
		if err != nil {
			return nil, err
		}
	}
	current, err := user.Current()
	if err != nil {
		return nil, err
	}
	const log4j2 = "rootLogger.level=info\nrootLogger.appenderRef.out.ref=out\nappender.out.type=Console\n" +
		"appender.out.name=out\n"
	err = errors.Join(writeConf(l.conf(), "INFO", files),
		os.WriteFile(filepath.Join(l.conf(), "log4j2.properties"), []byte(log4j2), 0o600))
	return append(env, "HADOOP_USER_NAME="+cmp.Or(l.User, current.Username)), err
}

// run starts a client in Java, with settings of the framework's own beside the site's.
func (l Launch) run(
	ctx context.Context, own Files, libs, env []string, main string, args ...string,
) (id, output string, err error) {
	variables, err := l.prepare(own)
	if err != nil {
		return "", "", err
	}
	command := java(l.conf(), libs, append([]string{"-Duser.home=" + l.Dir}, quickStart...), main, args...)
	command.Env = slices.Concat(command.Env, variables, env)
	return l.await(ctx, command)
}

func (l Launch) await(ctx context.Context, command *exec.Cmd) (id, output string, err error) {
	client, err := proc.Start(command, l.log())
	if err != nil {
		return "", "", err
	}
	if l.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, l.Timeout)
		defer cancel()
	}
	err = client.Wait(ctx)
	output = client.Output()
	if err != nil {
		err = fmt.Errorf("its client: %w\n%s", err, output[max(len(output)-3000, 0):])
	}
	if found := applicationID.FindStringSubmatch(output); found != nil {
		id = "application" + found[1]
	}
	return id, output, err
}

func (l Launch) conf() string { return filepath.Join(l.Dir, "conf") }
func (l Launch) log() string  { return filepath.Join(l.Dir, "client.log") }

// each writes every variable of the AM in a format that takes its name and its value.
func (l Launch) each(format string) (words []string) {
	for _, name := range slices.Sorted(maps.Keys(l.Env)) {
		words = append(words, fmt.Sprintf(format, name, l.Env[name]))
	}
	return words
}

// MapReduceLib fetches a release's MapReduce jars, which NMs need too, for the shuffle.
func MapReduceLib(ctx context.Context, release string) (string, error) {
	var list []string
	for _, name := range []string{
		"client-core", "client-common", "client-jobclient", "client-app", "client-shuffle", "examples",
	} {
		list = append(list, "org.apache.hadoop:hadoop-mapreduce-"+name+":"+release+alone)
	}
	if !native.Release(release).Predates("3.4") {
		list = append(list, "io.netty:netty-codec-http:4.1.118.Final"+alone)
	} else if release == "3.3.6" { // its shuffle is on a Netty that nothing else of it brings
		list = append(list, "io.netty:netty:3.10.6.Final"+alone)
	}
	return fetch(ctx, "mapreduce-"+release, list)
}

// Shuffle has an NM's settings for MapReduce. Its server listens on every interface.
var Shuffle = Settings{
	"yarn.nodemanager.aux-services":                         "mapreduce_shuffle",
	"yarn.nodemanager.aux-services.mapreduce_shuffle.class": "org.apache.hadoop.mapred.ShuffleHandler",
}

// MapReduce runs the example pi.
// On a site it runs on the nodes' jars, as by default, and otherwise on its release's own.
// Its AM listens on every interface.
func MapReduce(ctx context.Context, release string) (Framework, error) {
	lib, noLib := Fetch(ctx, release)
	own, err := MapReduceLib(ctx, release)
	return func(ctx context.Context, l Launch) (string, string, error) {
		options := "-Xmx256m " + ContainerJava
		libs := []string{lib, own}
		files := Files{"mapred-site.xml": {
			"mapreduce.framework.name":                              "yarn",
			"yarn.app.mapreduce.am.command-opts":                    options,
			"mapreduce.map.java.opts":                               options,
			"mapreduce.reduce.java.opts":                            options,
			"yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "200",
			"mapreduce.client.progressmonitor.pollinterval":         "200",
		}}
		if l.Queue != "" {
			files["mapred-site.xml"]["mapreduce.job.queuename"] = l.Queue
		}
		if len(l.Env) > 0 {
			files["mapred-site.xml"]["yarn.app.mapreduce.am.env"] = strings.Join(l.each("%s=%s"), ",")
		}
		if l.Files == nil {
			files = files.With(Files{"mapred-site.xml": {
				"mapreduce.application.classpath": classPath(libs...), "yarn.application.classpath": lib + "/*",
				"yarn.app.mapreduce.am.staging-dir": filepath.Join(l.Dir, "staging"),
			}})
		} else {
			tree, err := Install(ctx, release)
			if err != nil {
				return "", "", err
			}
			libs = libsOf(tree)
			// The AM's heap is the four fifths of its container that sites commonly give it.
			files = files.With(Files{"mapred-site.xml": {
				"yarn.app.mapreduce.am.resource.mb":  "2048",
				"yarn.app.mapreduce.am.command-opts": "-Xmx1638m " + ContainerJava,
				"mapreduce.map.memory.mb":            "2048",
				"mapreduce.reduce.memory.mb":         "2048",
				"mapreduce.am.max-attempts":          "1",
			}})
		}
		return l.run(ctx, files, libs, nil, "org.apache.hadoop.examples.ExampleDriver", "pi", "1", "10")
	}, errors.Join(noLib, err)
}

// Spark runs a job with one executor on Spark 3.5, in cluster mode. Its driver listens on every interface.
func Spark(ctx context.Context) (Framework, error) {
	lib, err := fetch(ctx, "spark-3.5.9", []string{
		"org.apache.spark:spark-yarn_2.12:3.5.9", "org.slf4j:slf4j-api:2.0.7",
	})
	if err != nil {
		return nil, err
	}
	job, err := compile(ctx, "SparkJob", lib)
	return func(ctx context.Context, l Launch) (string, string, error) {
		args := []string{"--master", "yarn", "--deploy-mode", "cluster", "--num-executors", "1", "--class", "SparkJob"}
		settings := append(l.each("spark.yarn.appMasterEnv.%s=%s"), "spark.yarn.jars=local:"+lib+"/*",
			"spark.ui.enabled=false",
			"spark.yarn.maxAppAttempts=1", "spark.driver.extraJavaOptions="+ContainerJava,
			"spark.executor.extraJavaOptions="+ContainerJava)
		if l.Files == nil {
			settings = append(settings, "spark.yarn.stagingDir=file://"+l.Dir)
		}
		for _, setting := range settings {
			args = append(args, "--conf", setting)
		}
		return l.run(ctx, nil, []string{lib}, nil, "org.apache.spark.deploy.SparkSubmit",
			append(args, filepath.Join(job, "SparkJob.jar"))...)
	}, err
}

// Archive returns a zip of a release's jars.
func Archive(ctx context.Context, release string) (string, error) {
	lib, err := Fetch(ctx, release)
	if err != nil {
		return "", err
	}
	dir, err := cached("archive-"+release, func(work string) error {
		path := filepath.Join(work, "libs.zip")
		return errors.Join(writeZip(path, os.DirFS(lib)), wholeSeconds(path))
	})
	return filepath.Join(dir, "libs.zip"), err
}

// ShellReleases are those whose distributed shell can be fetched.
var ShellReleases = []string{"2.0.5-alpha", "2.1.0-beta", "2.2.0", "2.4.1", "2.6.5", "2.7.7", "2.10.2", "3.4.2"}

// Shell runs a release's distributed shell, with two workers that print their environment. Its AM runs on that
// release's jars. It has no way to give the AM a variable.
func Shell(ctx context.Context, release string) (Framework, error) {
	const name = "hadoop-yarn-applications-distributedshell"
	lib, noLib := Fetch(ctx, release)
	own, err := fetch(ctx, "shell-"+release, []string{"org.apache.hadoop:" + name + ":" + release + alone})
	return func(ctx context.Context, l Launch) (string, string, error) {
		givesUp := max(l.Timeout, proc.Patience) - 10*time.Second // in time to kill its own job
		args := []string{
			"-jar", filepath.Join(own, name+"-"+release+".jar"),
			"-shell_command", cmp.Or(l.Worker, "env"), "-num_containers", fmt.Sprint(cmp.Or(l.Workers, 2)),
			"-master_memory", "512", "-container_memory", "128", "-timeout", fmt.Sprint(givesUp.Milliseconds()),
		}
		if l.Queue != "" {
			args = append(args, "-queue", l.Queue)
		}
		if l.Name != "" {
			args = append(args, "-appname", l.Name)
		}
		return l.run(ctx, Files{"yarn-site.xml": {"yarn.application.classpath": l.conf() + "," + lib + "/*"}},
			[]string{lib, own}, nil, "org.apache.hadoop.yarn.applications.distributedshell.Client", args...)
	}, errors.Join(noLib, err)
}
