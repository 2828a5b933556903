package schemas

import (
	"archive/zip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/yarngate/yarngate/schemas/internal/classfile/classtest"
)

func find(name string) *Release { return must(Embedded().Find(name)) }

func TestEmbeddedReleases(t *testing.T) {
	var methods []int
	for _, r := range Embedded().Releases() {
		methods = append(methods, r.ClientService().Methods().Len())
		if r.Alpha() != strings.HasSuffix(r.String(), "-alpha") {
			t.Errorf("%s: Alpha is %v", r, r.Alpha())
		}
		var text strings.Builder
		if err := r.Print(&text); err != nil || !strings.Contains(text.String(), "message ApplicationReportProto {") {
			t.Errorf("%s cannot be printed: %v", r, err)
		}
	}
	want := []int{10, 10, 12, 12, 12, 12, 12, 12, 17, 17, 22, 23, 28, 29, 30, 30, 32, 35, 35, 35, 35}
	if !slices.Equal(methods, want) {
		t.Errorf("client methods by release: %v", methods)
	}
}

func TestPrintFindsDefinitionsByName(t *testing.T) {
	for name, want := range map[string]string{
		"Security.proto":                   "message TokenProto {",
		"Resource":                         "message ResourceProto {",
		"NodeStateProto":                   "enum NodeStateProto {",
		"ApplicationClientProtocolService": "service ApplicationClientProtocolService {",
	} {
		var text strings.Builder
		if err := Newest().Print(&text, name); err != nil || !strings.Contains(text.String(), want) {
			t.Errorf("%s: got %v and\n%s", name, err, &text)
		}
	}
	for _, name := range []string{"Absent", "NS_RUNNING", "ResourceProto.memory"} {
		if err := Newest().Print(io.Discard, name); err == nil {
			t.Errorf("%s was printed", name)
		}
	}
}

func TestFind(t *testing.T) {
	for name, want := range map[string]string{
		"2.7.7": "2.7.7", "2.7.0": "2.7.7", "2.7": "2.7.7", "2.9": "2.9.2", "2.10.0": "2.10.2", "2.11.0": "2.10.2",
		"2.3.0-cdh5.1.0": "2.3.0", "2.5.0-cdh5.3.0": "2.5.2", "3.0.0-cdh6.3.2": "3.0.3", "3.2.1-amzn-8": "3.2.4",
		"2.6.0-cdh5.16.2": "2.6.5", "3.1.1.3.1.5.0-152": "3.1.1", "3.3.6-amzn-3": "3.3.6", "3.6.0-SNAPSHOT": "3.5.0",
		"2.0.1-alpha": "2.0.0-alpha", "2.0.6-alpha": "2.0.5-alpha", "2.0.3": "2.0.3-alpha",
	} {
		if got := find(name).String(); got != want {
			t.Errorf("%s is served by %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"", "latest", "0.23.11", "1.2.1", "2.7.7/../x"} {
		if _, err := Embedded().Find(name); err == nil {
			t.Errorf("%q was found", name)
		}
	}
}

func TestDiff(t *testing.T) {
	changes := Diff(find("2.7.7"), find("2.8.5"))
	for _, want := range []Change{
		{"Resource.memory", "optional int32 = 1", "optional int64 = 1"},
		{"NodeState.NS_SHUTDOWN", "", "= 8"},
		{"ReservationSubmissionResponse.reservation_id", "optional ReservationId = 1", ""},
		{"NodeLabel", "", "message"},
	} {
		if !slices.Contains(changes, want) {
			t.Errorf("%+v is missing", want)
		}
	}
	if changes := Diff(find("2.0.3"), find("2.0.5")); len(changes) != 0 {
		t.Errorf("2.0.3 and 2.0.5 differ: %v", changes)
	}
}

// writeJar writes a jar with a class for each of a release's files. edit may change a file, or leave it out by
// returning false.
func writeJar(t *testing.T, path string, r *Release, edit func(*descriptorpb.FileDescriptorProto) bool) string {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	out := must(os.Create(path))
	defer out.Close()
	jar := zip.NewWriter(out)
	defer jar.Close()
	for _, file := range r.Files() {
		if descriptor := protodesc.ToFileDescriptorProto(file); edit == nil || edit(descriptor) {
			class := classtest.Class(must(proto.Marshal(descriptor)))
			entry := must(jar.Create(file.Path() + ".class"))
			must(entry.Write(class))
		}
	}
	return path
}

func TestImportedSchemaServesOnlyItsOwnName(t *testing.T) {
	jars := t.TempDir()
	dir := filepath.Join(t.TempDir(), "new")
	addDisks := func(file *descriptorpb.FileDescriptorProto) bool {
		for _, message := range file.GetMessageType() {
			if message.GetName() == "ResourceProto" {
				message.Field = append(message.Field, &descriptorpb.FieldDescriptorProto{
					Name:   new("disks"),
					Number: new(int32(100)),
					Type:   descriptorpb.FieldDescriptorProto_TYPE_INT32.Enum(),
					Label:  descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(),
				})
			}
		}
		return true
	}
	writeJar(t, filepath.Join(jars, "share", "hadoop-yarn-api-2.6.0-x1.jar"), find("2.6.5"), addDisks)
	must(Import(dir, "2.6.0-x1", jars))
	catalog := must(Load(dir))
	vendors := must(catalog.Find("2.6.0-x1"))
	changes := Diff(find("2.6.5"), vendors)
	if !vendors.Imported() || len(changes) != 1 || changes[0].Name != "Resource.disks" {
		t.Errorf("the imported schema differs by %v", changes)
	}
	if other := must(catalog.Find("2.6.0")); other.Imported() {
		t.Errorf("2.6.0 is served by %s", other)
	}
}

func TestImportNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := os.WriteFile(at("page.jar"), []byte("<html>"), 0o600); err != nil {
		t.Fatal(err)
	}
	partial := writeJar(t, at("partial.jar"), find("2.2.0"), func(f *descriptorpb.FileDescriptorProto) bool {
		return f.GetName() != "Security.proto"
	})
	empty := writeJar(t, at("empty.jar"), find("2.2.0"), func(*descriptorpb.FileDescriptorProto) bool { return false })
	for want, paths := range map[string][]string{
		"not a jar":                    {at("page.jar")},
		"no such file":                 {at("absent.jar")},
		"holds no hadoop-common":       {t.TempDir()},
		"Security.proto":               {partial},
		"has no YARN client protocol":  {empty},
		"import one release at a time": {partial, writeJar(t, at("other.jar"), find("2.7.7"), nil)},
	} {
		if _, err := Import(at("out"), "2.2.0-x", paths...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := os.Stat(at("out")); err == nil {
		t.Error("a failed import wrote something")
	}
	if err := os.WriteFile(at("2.2.0-x.binpb"), []byte("junk"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), "2.2.0-x.binpb") {
		t.Errorf("a damaged schema: %v", err)
	}
}
