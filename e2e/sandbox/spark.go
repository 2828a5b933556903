package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/gateway/launch"
)

// Maven has Spark's jars, but neither its scripts nor its examples.
var (
	//go:embed spark-submit.sh
	sparkSubmit string
	//go:embed SparkPi.java
	sparkPi string
)

// sparkDefaults keeps Spark on loopback, and lets containers read its jars in place, since there is no HDFS.
const sparkDefaults = `spark.yarn.jars local:%[1]s/jars/*
spark.yarn.stagingDir file://%[1]s/staging
spark.driver.host 127.0.0.1
spark.ui.enabled false
spark.executor.instances 1
spark.yarn.appMasterEnv.SPARK_LOCAL_IP 127.0.0.1
spark.executorEnv.SPARK_LOCAL_IP 127.0.0.1
spark.yarn.am.extraJavaOptions %[2]s
spark.driver.extraJavaOptions %[2]s
spark.executor.extraJavaOptions %[2]s
`

// logSettings shows the job's way through YARN, and otherwise only errors.
const logSettings = `rootLogger.level = error
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss} %p %c{1}: %m%n%ex
logger.client.name = org.apache.spark.deploy.yarn.Client
logger.client.level = info
logger.proxy.name = org.apache.hadoop.yarn.client
logger.proxy.level = info
`

// installSpark lays out a Spark installation in home, with an example job. It returns the shell commands that put it
// on the PATH.
func installSpark(ctx context.Context, home string) (string, error) {
	jars, err := fetchSpark(ctx)
	if err != nil {
		return "", err
	}
	files := map[string]string{
		"bin/spark-submit":         sparkSubmit,
		"conf/spark-defaults.conf": fmt.Sprintf(sparkDefaults, home, hadoop.ContainerJava),
		"conf/log4j2.properties":   logSettings,
		"examples/SparkPi.java":    sparkPi,
	}
	for name, text := range files {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			return "", err
		}
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			return "", err
		}
	}
	if err := os.Symlink(jars, filepath.Join(home, "jars")); err != nil {
		return "", err
	}
	example, err := buildExample(ctx, filepath.Join(home, "examples"), jars)
	if err != nil {
		return "", err
	}

	var script strings.Builder
	fmt.Fprintf(&script, "export SPARK_HOME=%s\n", launch.Quote(home))
	fmt.Fprintf(&script, "export EXAMPLE_JAR=%s\n", launch.Quote(example))
	script.WriteString(`export PATH="$SPARK_HOME/bin:$PATH"` + "\n")
	return script.String(), nil
}

// fetchSpark returns the folder in the harness's cache that has Spark's jars.
func fetchSpark(ctx context.Context) (string, error) {
	if _, err := hadoop.Spark(ctx); err != nil {
		return "", err
	}
	cache, err := hadoop.CacheDir()
	if err != nil {
		return "", err
	}
	// A download that is under way has a longer name, which the pattern leaves out.
	folders, err := filepath.Glob(filepath.Join(cache, "spark-3.5.?"))
	if err != nil {
		return "", err
	}
	if len(folders) == 0 {
		return "", fmt.Errorf("%s has no folder of Spark 3.5", cache)
	}
	return folders[len(folders)-1], nil
}

// buildExample compiles SparkPi.java in dir, and returns the path of its jar.
func buildExample(ctx context.Context, dir, jars string) (string, error) {
	steps := [][]string{
		{"javac", "-proc:none", "-cp", jars + "/*", "-d", "classes", "SparkPi.java"},
		{filepath.Join(hadoop.Home(), "bin", "jar"), "cfe", "spark-pi.jar", "SparkPi", "-C", "classes", "."},
	}
	for _, step := range steps {
		command := exec.CommandContext(ctx, step[0], step[1:]...)
		command.Dir = dir
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", step[0], err, output)
		}
	}
	return filepath.Join(dir, "spark-pi.jar"), nil
}
