// Package hadoop runs real Hadoop releases on loopback: ResourceManagers, NodeManagers and Java clients.
// It needs Maven and a JDK, and no tarball or container. Some frameworks also need pip or micromamba.
package hadoop

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/native"
)

// Progress is where downloads are reported.
var Progress io.Writer = os.Stderr

// Missing says what to install, if Maven or a JDK is absent.
func Missing() error {
	for _, program := range []string{"mvn", "java", "javac"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on the PATH; install Maven and JDK 17 (on Debian: apt-get install "+
				"maven openjdk-17-jdk-headless)", program)
		}
	}
	return nil
}

// CacheDir is where releases are kept between runs.
func CacheDir() (string, error) {
	dir := os.Getenv("YARNGATE_E2E_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(base, "yarngate")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return dir, os.MkdirAll(dir, 0o750)
}

// artifacts lists, as group:artifact:version, what the RM, the NM and the client of a release need.
func artifacts(release string) []string {
	schema := native.Release(release)
	names := []string{"hadoop-common", "hadoop-yarn-server-resourcemanager", "hadoop-yarn-server-nodemanager"}
	if release != "2.0.0-alpha" {
		names = append(names, "hadoop-yarn-client")
	}
	if !schema.Predates("2.9") {
		names = append(names, "hadoop-yarn-server-timelineservice") // the RM does not start without it
	}
	var list []string
	for _, name := range names {
		list = append(list, "org.apache.hadoop:"+name+":"+release)
	}
	switch release {
	case "2.5.2", "2.6.5", "2.7.7": // with the version that Maven picks, every web page answers 500
		list = append(list, "org.apache.httpcomponents:httpclient:4.2.5", "org.apache.httpcomponents:httpcore:4.2.5")
	case "3.0.3", "3.1.4": // part of the JDK up to 8
		list = append(list, "javax.activation:activation:1.1")
	}
	return list
}

// Fetch returns the folder of a release's jars, and downloads them if they are not in the cache.
func Fetch(ctx context.Context, release string) (string, error) {
	return fetch(ctx, "hadoop-"+release, artifacts(release))
}

// maven runs one at a time: its local repository is not safe for several.
var maven sync.Mutex

func fetch(ctx context.Context, name string, artifacts []string) (string, error) {
	return cached(name, func(work string) error {
		maven.Lock()
		defer maven.Unlock()
		pom := filepath.Join(work, "pom.xml")
		if err := os.WriteFile(pom, []byte(project(artifacts)), 0o600); err != nil {
			return err
		}
		command := exec.CommandContext(ctx, "mvn", "--batch-mode", "--file", pom,
			"org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory="+work)
		// The first compiler alone halves the CPU time of so short a run.
		command.Env = append(os.Environ(), "MAVEN_OPTS=-XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"))
		return runMaven(command, name)
	})
}

var building sync.Map

// cached returns a folder of the cache, which build fills if it is absent. It appears whole or not at all.
func cached(name string, build func(work string) error) (string, error) {
	lock, _ := building.LoadOrStore(name, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	work, err := os.MkdirTemp(cache, name+".partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if err := build(work); err != nil {
		return "", err
	}
	if err := os.Rename(work, dir); err != nil && !os.IsExist(err) { // another process may have been quicker
		return "", err
	}
	return dir, nil
}

// These end the name of an artifact that is fetched without its dependencies, or without Hadoop's among them.
const alone, withoutHadoop = " *", " org.apache.hadoop"

// project takes artifacts as group:artifact:version, with :type:classifier if need be.
func project(artifacts []string) string {
	var pom strings.Builder
	pom.WriteString("<project><modelVersion>4.0.0</modelVersion><groupId>yarngate</groupId>" +
		"<artifactId>e2e</artifactId><version>1</version><dependencies>\n")
	for _, artifact := range artifacts {
		artifact, excluded, _ := strings.Cut(artifact, " ")
		parts := append(strings.Split(artifact, ":"), "jar", "")
		fmt.Fprintf(&pom,
			"<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version><type>%s</type>"+
				"<classifier>%s</classifier>"+
				"<exclusions><exclusion><groupId>%s</groupId><artifactId>*</artifactId></exclusion>"+
				"</exclusions></dependency>\n",
			parts[0], parts[1], parts[2], parts[3], parts[4], cmp.Or(excluded, "jdk.tools"))
	}
	pom.WriteString("</dependencies></project>\n")
	return pom.String()
}

func runMaven(command *exec.Cmd, name string) error {
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		return err
	}
	fmt.Fprintf(Progress, "fetching %s with Maven\n", name)
	started := time.Now()
	shown := time.Now()
	files := 0
	var errs []string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "[ERROR]") && len(errs) < 3 {
			errs = append(errs, lines.Text())
		} else if strings.Contains(lines.Text(), "Downloaded") {
			files++
		}
		if time.Since(shown) > 3*time.Second {
			shown = time.Now()
			fmt.Fprintf(Progress, "  %s: %d files so far\n", name, files)
		}
	}
	if err := command.Wait(); err != nil {
		return fmt.Errorf("fetching %s: mvn: %w\n%s", name, err, strings.Join(errs, "\n"))
	}
	fmt.Fprintf(Progress, "  %s: done in %s\n", name, time.Since(started).Round(time.Second))
	return nil
}
