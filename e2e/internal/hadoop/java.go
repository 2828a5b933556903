package hadoop

import (
	"context"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// quickStart trades a JVM's top speed for its start-up time and memory.
var quickStart = []string{"-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}

func classPath(libs ...string) string { return strings.Join(libs, "/*:") + "/*" }

// java prepares a JVM whose class path is a folder of settings, then folders of jars.
func java(conf string, libs, options []string, main string, args ...string) *exec.Cmd {
	command := exec.Command("java", slices.Concat(
		[]string{openJava, "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + conf},
		realmOptions(conf), options, []string{"-cp", conf + ":" + classPath(libs...), main}, args)...)
	command.Dir = conf
	command.Env = append(os.Environ(), "HADOOP_CONF_DIR="+conf, "HADOOP_HOME="+conf, "HADOOP_USER_NAME=yarn")
	return command
}

const log4j = `log4j.rootLogger=%s,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.target=System.err
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%%d{HH:mm:ss.SSS} %%p %%c{1}: %%m%%n
`

// Settings are the properties of one of Hadoop's XML files.
type Settings = map[string]string

// writeConf writes a folder of Hadoop's settings, by file name.
func writeConf(dir, logLevel string, files Files) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	for file, settings := range files {
		var document struct {
			XMLName    xml.Name   `xml:"configuration"`
			Properties []property `xml:"property"`
		}
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			document.Properties = append(document.Properties, property{name, settings[name]})
		}
		text, err := xml.MarshalIndent(document, "", "  ")
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, file), text, 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, "log4j.properties"), fmt.Appendf(nil, log4j, logLevel), 0o600)
}

// Java8 returns the home of a JDK 8: JAVA8_HOME, or else conda-forge's, which micromamba fetches.
func Java8(ctx context.Context) (string, error) {
	if home := os.Getenv("JAVA8_HOME"); home != "" {
		return home, nil
	}
	dir, err := cached("java-8", func(work string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return fmt.Errorf("set JAVA8_HOME, or install micromamba: %w", err)
		}
		fmt.Fprintln(Progress, "fetching java-8 with micromamba")
		return shell(ctx, work,
			"micromamba create --yes --quiet --prefix ./jdk --override-channels --channel conda-forge openjdk=8")
	})
	return filepath.Join(dir, "jdk"), err
}
