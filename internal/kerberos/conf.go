package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
)

// maxIncludes bounds the files of one krb5.conf.
const maxIncludes = 100

// readConf follows includes and joins sections of one name, which gokrb5 does not.
func readConf(path string) (_ *config.Config, err error) {
	defer recoverMalformed(&err)
	path = cmp.Or(path, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	sections := map[string]string{}
	if err := readSections(path, sections, new(maxIncludes)); err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, name := range []string{"[libdefaults]", "[realms]", "[domain_realm]"} {
		text.WriteString(name + "\n" + sections[name])
	}
	conf, err := config.NewFromString(text.String())
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	conf.LibDefaults.DefaultTGSEnctypeIDs = aesTypes
	return conf, nil
}

// includedName is MIT's rule for the files of an included folder.
var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

func readSections(path string, sections map[string]string, budget *int) error {
	text, err := os.ReadFile(path)
	*budget--
	if *budget < 0 {
		return fmt.Errorf("%s: there are more than %d included files", path, maxIncludes)
	} else if err != nil {
		return err
	}
	section := ""
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		switch {
		case strings.HasPrefix(words[0], "["):
			section = words[0]
		case len(words) == 2 && words[0] == "include":
			err = readSections(words[1], sections, budget)
		case len(words) == 2 && words[0] == "includedir":
			var entries []os.DirEntry
			entries, err = os.ReadDir(words[1])
			for _, entry := range entries {
				if err == nil && !entry.IsDir() && includedName.MatchString(entry.Name()) {
					err = readSections(filepath.Join(words[1], entry.Name()), sections, budget)
				}
			}
		default:
			sections[section] += strings.Join(words, " ") + "\n"
		}
		if err != nil {
			return err
		}
	}
	return nil
}
