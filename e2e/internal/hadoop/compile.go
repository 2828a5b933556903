package hadoop

import (
	"archive/zip"
	"compress/flate"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

//go:embed java/*.java
var sources embed.FS

// compile builds one of the classes in java/ against folders of jars, and returns a folder that has it as a jar.
func compile(ctx context.Context, class string, libs ...string) (string, error) {
	text, err := sources.ReadFile("java/" + class + ".java")
	if err != nil {
		return "", err
	}
	return cached(fmt.Sprintf("%s-%.6x", class, sha256.Sum256(fmt.Append(text, libs))), func(work string) error {
		source := filepath.Join(work, class+".java")
		classes := filepath.Join(work, "classes")
		jar := filepath.Join(work, class+".jar")
		if err := os.WriteFile(source, text, 0o600); err != nil {
			return err
		}
		javac := []string{"javac", "--release", "17", "-Xlint:all", "-Werror", "-d", classes, source}
		if len(libs) > 0 { // a job may run on an older Java, and Hadoop's jars raise warnings of their own
			javac = []string{"javac", "--release", "8", "-proc:none", "-cp", classPath(libs...), "-d", classes, source}
		}
		for _, command := range [][]string{
			javac, {filepath.Join(Home(), "bin", "jar"), "cf", jar, "-C", classes, "."},
		} {
			if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
				return fmt.Errorf("%s, which must be of JDK 17 or later: %w\n%s", command[0], err, output)
			}
		}
		return errors.Join(wholeSeconds(jar), os.RemoveAll(classes))
	})
}

// wholeSeconds gives a file a time on which JDKs of any precision agree.
func wholeSeconds(path string) error {
	whole := time.Now().Truncate(time.Second)
	return os.Chtimes(path, whole, whole)
}

// Master returns the jar of the test AM, which has no Hadoop class in it and runs on those of 2.2.0 and later.
func Master(ctx context.Context) (string, error) {
	lib, err := Fetch(ctx, "2.2.0")
	if err != nil {
		return "", err
	}
	dir, err := compile(ctx, "Master", lib)
	return filepath.Join(dir, "Master.jar"), err
}

// Lookup returns a class path for that class, on a release's jars.
func Lookup(ctx context.Context, release string) (string, error) {
	return ClassPathWith(ctx, "Lookup", release)
}

// ClassPathWith returns a class path of a release's jars, and one of the classes in java/ that uses them.
func ClassPathWith(ctx context.Context, class, release string) (string, error) {
	oldest, noOldest := Fetch(ctx, "2.2.0")
	lib, noLib := Fetch(ctx, release)
	if err := errors.Join(noOldest, noLib); err != nil {
		return "", err
	}
	dir, err := compile(ctx, class, oldest)
	return classPath(dir, lib), err
}

func writeZip(path string, files fs.FS) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(file)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(w, flate.NoCompression)
	})
	return errors.Join(archive.AddFS(files), archive.Close(), file.Close())
}
