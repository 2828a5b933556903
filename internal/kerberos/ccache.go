package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
)

// This file finds and reads the ticket cache that `kinit` has left.

const (
	maxCacheBytes   = 16 << 20
	maxPrimaryBytes = 4096
)

// fromTicketCache is the identity that `kinit` has left in a FILE: or DIR: cache. An error says what to do about it.
func fromTicketCache(krb5Conf string) (*Identity, error) {
	conf, err := readConf(krb5Conf, "")
	if err != nil {
		return nil, err
	}
	name := os.Getenv("KRB5CCNAME")
	if name == "" {
		if name, err = expandCacheName(cmp.Or(conf.cacheName, "FILE:/tmp/krb5cc_%{uid}")); err != nil {
			return nil, err
		}
	}
	path, err := cacheFile(name)
	if err != nil {
		return nil, err
	}
	id, err := readCache(path, conf)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no ticket cache %s; run kinit", name)
	} else if err != nil {
		return nil, fmt.Errorf("the ticket cache %s: %w; run kinit", name, err)
	}
	return id, nil
}

var cacheParameter = regexp.MustCompile(`%\{[^}]*}?`)

// expandCacheName fills in the parameters of default_ccache_name, but for those that name MIT's own folders.
func expandCacheName(name string) (_ string, err error) {
	expanded := cacheParameter.ReplaceAllStringFunc(name, func(parameter string) string {
		switch parameter {
		case "%{uid}", "%{USERID}":
			return strconv.Itoa(os.Getuid())
		case "%{euid}":
			return strconv.Itoa(os.Geteuid())
		case "%{TEMP}":
			return os.TempDir()
		case "%{null}":
			return ""
		case "%{username}":
			if account, err := user.Current(); err == nil {
				return account.Username
			}
		}
		err = fmt.Errorf("%.100s in default_ccache_name has no value here; set KRB5CCNAME", parameter)
		return ""
	})
	return expanded, err
}

// cacheFile returns the file that a cache's name stands for.
func cacheFile(name string) (string, error) {
	kind, rest, hasKind := strings.Cut(name, ":")
	switch {
	case !hasKind:
		return name, nil
	case kind == "FILE":
		return rest, nil
	case kind == "DIR" && strings.HasPrefix(rest, ":"):
		return rest[1:], nil
	case kind == "DIR":
		return primaryCache(rest)
	}
	return "", fmt.Errorf("the ticket cache %s cannot be read, since it is not FILE: or DIR:; "+
		"run `export KRB5CCNAME=FILE:$HOME/.krb5cc; kinit`", name)
}

// primaryCache returns the cache of a collection that `kinit` or `kswitch` chose last.
func primaryCache(folder string) (string, error) {
	const prefix = "tkt" // of every cache in a collection, and the whole name of the first
	pointer := filepath.Join(folder, "primary")
	text, err := readAtMost(pointer, maxPrimaryBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return filepath.Join(folder, prefix), nil
	} else if err != nil {
		return "", err
	}
	name, _, _ := strings.Cut(string(text), "\n")
	if !strings.HasPrefix(name, prefix) || name != filepath.Base(name) {
		return "", fmt.Errorf("%s does not name a ticket cache in its folder; run kinit", pointer)
	}
	return filepath.Join(folder, name), nil
}

func readCache(path string, conf *krb5Conf) (_ *Identity, err error) {
	defer recoverMalformed(&err)
	content, err := readAtMost(path, maxCacheBytes)
	if err != nil {
		return nil, err
	}
	var cache credentials.CCache
	if len(content) == 0 {
		return nil, errors.New("it is empty")
	} else if err := cache.Unmarshal(content); err != nil {
		return nil, errors.New("it is not in a ticket cache's format")
	}
	holder := cache.GetClientCredentials()
	id := newIdentity(principalOf(holder.CName().NameString, holder.Realm()), conf)
	var tgt *ticket
	for _, entry := range cache.GetEntries() {
		t := &ticket{key: entry.Key, holder: holder, ends: entry.EndTime}
		isOwn := entry.Client.Realm == holder.Realm() && entry.Client.PrincipalName.Equal(holder.CName())
		if !isOwn || t.Unmarshal(entry.Ticket) != nil {
			continue
		}
		switch {
		case t.grantsIn() == id.Realm && (tgt == nil || t.ends.After(tgt.ends)):
			tgt = t
		case t.isValid() && slices.Contains(aesTypes, t.key.KeyType):
			id.keep(principalOf(entry.Server.PrincipalName.NameString, entry.Server.Realm), t)
		}
	}
	if tgt == nil {
		return nil, errors.New("it has no ticket-granting ticket")
	} else if !tgt.isValid() {
		return nil, fmt.Errorf("the ticket of %s expired at %s", id, tgt.ends.UTC().Format(time.RFC3339))
	}
	state, err := id.holding(tgt)
	id.login.Store(state)
	return id, err
}
