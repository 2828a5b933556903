package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/yarn"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"/shared//libs.tgz":      "file:///shared/libs.tgz",
		"file:/shared/a b%20c":   "file:///shared/a b%20c",
		"/odd:/name":             "file:///odd:/name",
		"HDFS://nn:8020/a/../b/": "hdfs://nn:8020/b",
		"swebhdfs://[::1]:9871/": "swebhdfs://[::1]:9871/",
		"libs.tgz":               "is not a full path",
		"file://shared/libs.tgz": "is not a full path",
		"hdfs://nn":              "lacks a NameNode or a path",
		"hdfs:///libs.tgz":       "lacks a NameNode or a path",
		"s3a://bucket/libs.tgz":  "is not on file://",
	} {
		p, err := Parse(text)
		if err == nil && p.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %s, %v; want %s", text, p, err, want)
		}
	}
}

func TestURLHasMinusOneForNoPort(t *testing.T) {
	for text, want := range map[string]string{
		"hdfs://nn:8020/a": "hdfs nn 8020 /a/b",
		"hdfs://service/a": "hdfs service -1 /a/b",
		"/a":               "file  -1 /a/b",
	} {
		u := Split(text).Join("b").URL()
		if got := fmt.Sprintf("%s %s %d %s", u.GetScheme(), u.GetHost(), u.GetPort(), u.GetFile()); got != want {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func TestOwnsOnlyWhatOthersCannotChange(t *testing.T) {
	for info, want := range map[Info]bool{
		{Owner: "gate", Mode: 0o644}:                              true,
		{Owner: "gate", Mode: 0o664}:                              false,
		{Owner: "gate", Mode: fs.ModeDir | 0o777}:                 false,
		{Owner: "gate", Mode: fs.ModeDir | fs.ModeSticky | 0o777}: true,
		{Owner: "gate", Mode: fs.ModeSticky | 0o666}:              false,
		{Owner: "alice", Mode: 0o644}:                             false,
		{Owner: "root", Mode: 0o644}:                              false,
	} {
		if (Client{User: "gate"}).Owns(Split("hdfs://nn/a"), info) != want {
			t.Errorf("%+v: want %t", info, want)
		}
	}
	if !(Client{User: "gate"}).Owns(Split("/a"), Info{Owner: "root", Mode: 0o644}) {
		t.Error("a local file of root's is not trusted")
	}
}

func TestALocalFileFromCreationToRemoval(t *testing.T) {
	ctx := t.Context()
	var client Client
	parent := Split(t.TempDir()).Join("parent")
	folder := parent.Join("folder")
	check(t, client.MakeFolder(ctx, folder, fs.ModeSticky|0o777))
	check(t, client.MakeFolder(ctx, folder, 0o700))
	for p, want := range map[Path]fs.FileMode{parent: 0o755, folder: fs.ModeSticky | 0o777} {
		if info, err := client.Stat(ctx, p); err != nil || info.Mode != fs.ModeDir|want {
			t.Errorf("%s is %+v, %v", p, info, err)
		}
	}

	info, err := client.Create(ctx, folder.Join("new"), 0o644, []byte("content"))
	check(t, err)
	if info.Size != 7 || info.Mode != 0o644 || !client.Owns(folder, info) {
		t.Errorf("the file is %+v", info)
	}
	if info.Timestamp%1000 != 0 {
		t.Errorf("its time, %d, is not a whole second", info.Timestamp)
	}
	if _, err := client.Create(ctx, folder.Join("new"), 0o644, nil); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating it again: %v", err)
	}

	file := folder.Join("final")
	check(t, client.Rename(ctx, folder.Join("new"), file))
	if names, err := client.List(ctx, folder); err != nil || !slices.Equal(names, []string{"final"}) {
		t.Errorf("the folder has %v, %v", names, err)
	}
	check(t, client.Remove(ctx, file))
	_, err = client.Stat(ctx, file)
	if !errors.Is(err, fs.ErrNotExist) || errors.Is(err, yarn.ErrUnavailable) {
		t.Errorf("after its removal: %v", err)
	}
	if !strings.HasPrefix(fmt.Sprint(err), file.String()+": ") {
		t.Errorf("%q does not name the file", err)
	}
}

func TestALocalFileThatCannotBeGivenAwayIsRemoved(t *testing.T) {
	file := Split(t.TempDir()).Join("file")
	_, err := Client{User: "no such user", ForOther: true}.Create(t.Context(), file, 0o600, nil)
	if !strings.Contains(fmt.Sprint(err), `has no user "no such user"`) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(file.Name); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the file is left: %v", err)
	}
}
