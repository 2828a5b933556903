// Command defaults prints the table of Hadoop's default settings that package hadoopconf embeds.
package main

import (
	"archive/zip"
	"context"
	"encoding/xml"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/schemas"
)

func main() {
	releases := schemas.Embedded().Releases()
	values := map[string][]string{} // each key's, by release
	for i, release := range releases {
		defaults, err := defaultsOf(release.String())
		if err != nil {
			log.Fatal(err)
		}
		for key, value := range defaults {
			if values[key] == nil {
				values[key] = make([]string, len(releases))
			}
			values[key][i] = value
		}
	}
	fmt.Println("key\tsince\tvalue")
	for _, key := range slices.Sorted(maps.Keys(values)) {
		last := ""
		for i, value := range values[key] {
			if value != last {
				fmt.Printf("%s\t%s\t%q\n", key, releases[i], value)
			}
			last = value
		}
	}
}

func defaultsOf(release string) (map[string]string, error) {
	dir, err := hadoop.Fetch(context.Background(), release)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for _, file := range []struct{ jar, name string }{
		{"hadoop-common", "core-default.xml"},
		{"hadoop-yarn-common", "yarn-default.xml"},
	} {
		if err := read(filepath.Join(dir, file.jar+"-"+release+".jar"), file.name, values); err != nil {
			return nil, fmt.Errorf("%s of %s: %w", file.name, release, err)
		}
	}
	return values, nil
}

func read(path, name string, values map[string]string) error {
	jar, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer jar.Close()
	data, err := fs.ReadFile(jar, name)
	if err != nil {
		return err
	}
	var file struct {
		Properties []struct {
			Name  string `xml:"name"`
			Value string `xml:"value"`
		} `xml:"property"`
	}
	if err := xml.Unmarshal(data, &file); err != nil {
		return err
	}
	for _, property := range file.Properties {
		if property.Value != "" {
			values[strings.TrimSpace(property.Name)] = property.Value
		}
	}
	return nil
}
