package hadoop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// shell runs a script in a folder. Its arguments are $1 and so on.
func shell(ctx context.Context, dir, script string, args ...string) error {
	command := exec.CommandContext(ctx, "bash", append([]string{"-ec", script, "bash"}, args...)...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return nil
}

// Samza runs one package of Samza 0.7.0, which holds Hadoop 2.2.0. Its client returns once it has submitted.
func Samza(ctx context.Context) (Framework, error) {
	const samza = "org.apache.samza:samza-"
	lib, err := fetch(ctx, "samza-0.7.0", []string{
		samza + "yarn_2.10:0.7.0", samza + "core_2.10:0.7.0", samza + "api:0.7.0", samza + "shell:0.7.0:tgz:dist",
	})
	if err != nil {
		return nil, err
	}
	job, err := compile(ctx, "SamzaJob", lib)
	if err != nil {
		return nil, err
	}
	packed, err := cached("package-"+filepath.Base(job), func(work string) error {
		return errors.Join(shell(ctx, work,
			`mkdir bin lib; tar -xzf "$1"/*.tgz -C bin; cp "$1"/*.jar "$2"/*.jar lib; `+
				`tar -czf job.tar.gz bin lib; rm -r bin lib`, lib, job),
			wholeSeconds(filepath.Join(work, "job.tar.gz")))
	})
	return func(ctx context.Context, l Launch) (string, string, error) {
		properties := filepath.Join(l.Dir, "job.properties")
		if err := os.WriteFile(properties, []byte(strings.Join([]string{
			"job.name=yarngate", "job.factory.class=org.apache.samza.job.yarn.YarnJobFactory",
			"yarn.package.path=file://" + filepath.Join(packed, "job.tar.gz"),
			"task.class=SamzaJob", "task.inputs=own.messages", "systems.own.samza.factory=SamzaJob",
			"yarn.am.opts=-Xmx768m " + ContainerJava, "task.opts=-Xmx768m " + ContainerJava,
			"yarn.am.container.memory.mb=2048", "yarn.container.memory.mb=2048",
		}, "\n")), 0o600); err != nil {
			return "", "", err
		}
		return l.run(ctx, nil, []string{lib, job}, nil, "org.apache.samza.job.JobRunner",
			"--config-factory=org.apache.samza.config.factories.PropertiesConfigFactory",
			"--config-path=file://"+properties)
	}, err
}

// Flink runs a job of Flink 1.20, on a site's jars or else on those of Hadoop 3.4.2.
// Its client returns once the AM runs.
// Flink's own jar is not on Maven Central, so this needs pip, which has it from the same makers.
func Flink(ctx context.Context) (Framework, error) {
	tree, noLib := Install(ctx, "3.4.2")
	own, err := cached("flink-1.20.3", func(work string) error {
		fmt.Fprintln(Progress, "fetching flink-1.20.3 with pip, 232 MB")
		return shell(ctx, work, `python3 -m pip download --quiet --no-deps apache-flink-libraries==1.20.3
			tar -xzf *.tar.gz --strip-components 3 --wildcards '*/deps/lib/flink-dist-*.jar' '*/deps/lib/log4j-*.jar'
			rm *.tar.gz; touch -d @1700000000 *`)
	})
	if err = errors.Join(noLib, err); err != nil {
		return nil, err
	}
	job, err := compile(ctx, "FlinkJob", own)
	return func(ctx context.Context, l Launch) (string, string, error) {
		settings := append(l.each("containerized.master.env.%s: %s"), "jobmanager.memory.process.size: 2048m",
			"taskmanager.memory.process.size: 2048m",
			"env.java.opts.all: --add-opens=java.base/java.util=ALL-UNNAMED "+ContainerJava)
		var files Files
		if l.Files == nil {
			settings = append(settings, "yarn.staging-directory: file://"+l.Dir)
			files = Files{
				"yarn-site.xml": {
					"yarn.application.classpath": l.conf() + "," + strings.Join(libsOf(tree), "/*,") + "/*",
				},
			}
		}
		err := errors.Join(os.MkdirAll(l.conf(), 0o750),
			os.WriteFile(filepath.Join(l.conf(), "flink-conf.yaml"),
				[]byte(strings.Join(settings, "\n")), 0o600))
		if err != nil {
			return "", "", err
		}
		return l.run(ctx, files, append([]string{own}, libsOf(tree)...),
			[]string{"FLINK_CONF_DIR=" + l.conf(), "FLINK_LIB_DIR=" + own},
			"org.apache.flink.client.cli.CliFrontend", "run-application", "-t", "yarn-application",
			"-c", "FlinkJob", filepath.Join(job, "FlinkJob.jar"))
	}, err
}
