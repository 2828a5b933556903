package schemas

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/yarngate/yarngate/schemas/internal/classfile"
)

// maxClassBytes is far above Hadoop's largest class, which is under 1 MiB.
const maxClassBytes = 16 << 20

// schemaJar matches the three jars that hold YARN's protocols.
var schemaJar = regexp.MustCompile(`^hadoop-(common|yarn-api|yarn-common)(-\d.*)?\.jar$`)

// Import extracts the schema of the release called name from jars, and saves it in dir for [Load].
// A path is a jar, or a folder to search for hadoop-common, hadoop-yarn-api and hadoop-yarn-common.
func Import(dir, name string, paths ...string) (*Release, error) {
	if _, err := parseVersion(name); err != nil {
		return nil, err
	}
	set, err := extract(paths)
	if err != nil {
		return nil, err
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(set)
	if err != nil {
		return nil, err
	}
	release, err := parseImported(name, data)
	if err != nil {
		return nil, fmt.Errorf("%w; give the hadoop-common, hadoop-yarn-api and hadoop-yarn-common jars of one release",
			err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // public, and read by the gateway's own account
		return nil, err
	}
	// A gateway that starts meanwhile must not read half a file.
	path := filepath.Join(dir, name+extension)
	if err := os.WriteFile(path+".new", data, 0o644); err != nil { //nolint:gosec // as above
		return nil, err
	}
	return release, os.Rename(path+".new", path)
}

func extract(paths []string) (*descriptorpb.FileDescriptorSet, error) {
	files := map[string]*descriptorpb.FileDescriptorProto{}
	for _, path := range paths {
		jars, err := findJars(path)
		if err != nil {
			return nil, err
		}
		for _, jar := range jars {
			if err := extractJar(jar, files); err != nil {
				return nil, fmt.Errorf("%s: %w", jar, err)
			}
		}
	}
	// The two RPC engines define the same message, and some jars ship Hadoop's own test protocols.
	if files["ProtobufRpcEngine.proto"] != nil {
		delete(files, "ProtobufRpcEngine2.proto")
	}
	maps.DeleteFunc(files, func(name string, _ *descriptorpb.FileDescriptorProto) bool {
		return strings.HasPrefix(name, "test")
	})
	set := &descriptorpb.FileDescriptorSet{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		set.File = append(set.File, files[name])
	}
	return set, nil
}

func findJars(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	var jars []string
	// The trailing separator makes the walk enter a link, as /opt/hadoop often is.
	err = filepath.WalkDir(path+string(filepath.Separator), func(file string, entry fs.DirEntry, err error) error {
		if err == nil && schemaJar.MatchString(entry.Name()) && !strings.HasSuffix(file, "tests.jar") {
			jars = append(jars, file)
		}
		return err
	})
	if err == nil && len(jars) == 0 {
		err = fmt.Errorf("%s holds no hadoop-common, hadoop-yarn-api or hadoop-yarn-common jar", path)
	}
	return jars, err
}

func extractJar(path string, files map[string]*descriptorpb.FileDescriptorProto) error {
	jar, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return errors.New("not a jar, or a damaged one")
	}
	if err != nil {
		return err
	}
	defer jar.Close()
	for _, entry := range jar.File {
		if !strings.HasSuffix(entry.Name, ".class") || strings.Contains(entry.Name, "$") {
			continue // inner classes hold no descriptors
		}
		file, err := extractClass(entry)
		if err != nil {
			return fmt.Errorf("%s: %w", entry.Name, err)
		}
		if file == nil {
			continue
		}
		if earlier := files[file.GetName()]; earlier != nil && !proto.Equal(earlier, file) {
			return fmt.Errorf("its %s differs from that of another jar; import one release at a time", file.GetName())
		}
		files[file.GetName()] = file
	}
	return nil
}

func extractClass(entry *zip.File) (*descriptorpb.FileDescriptorProto, error) {
	if entry.UncompressedSize64 > maxClassBytes {
		return nil, fmt.Errorf("%d bytes is over the limit of %d", entry.UncompressedSize64, maxClassBytes)
	}
	content, err := entry.Open()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	class, err := io.ReadAll(content) // archive/zip fails an entry that outgrows its stated size
	if err != nil {
		return nil, err
	}
	descriptor, err := classfile.Descriptor(class)
	if descriptor == nil {
		return nil, err
	}
	file := &descriptorpb.FileDescriptorProto{}
	return file, proto.Unmarshal(descriptor, file)
}
