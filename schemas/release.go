package schemas

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// A Release is one Hadoop release's protocol definitions. Packages were renamed between releases,
// so messages are looked up by their short names, without the "Proto" suffix.
type Release struct {
	name     string
	version  version
	imported bool
	file     string // the embedded one that has its schema; an early patch has that of its reference release
	features [featureCount]bool
	linked   func() *linked // links an embedded release on first use, since a gateway meets few of them
}

// linked has a release's descriptors, with the references between them resolved.
type linked struct {
	files                     []protoreflect.FileDescriptor
	messages                  map[string]protoreflect.MessageDescriptor
	client, master, container protoreflect.ServiceDescriptor

	// These are worked out once, because every call or every poll needs them.
	protocol                      string // the client protocol's name
	reportsTags, reportsUnmanaged bool
}

func embeddedRelease(file string) *Release {
	name := strings.TrimSuffix(file, extension)
	v := must(parseVersion(name))
	return &Release{name: name, version: v, file: file, features: featuresOf(v), linked: linkOnFirstUse(file)}
}

func linkOnFirstUse(file string) func() *linked {
	return sync.OnceValue(func() *linked {
		data := must(embedded.ReadFile("releases/" + file))
		return must(link(data))
	})
}

// Copy returns a built-in release anew, so that its schema is in memory only as long as the copy is.
func (r *Release) Copy() *Release {
	fresh := *r
	fresh.linked = linkOnFirstUse(r.file)
	return &fresh
}

// must is for the embedded files, all of which the tests load.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// parseImported links a release at once, so that a damaged one is found when it is imported or loaded.
func parseImported(name string, data []byte) (*Release, error) {
	v, err := parseVersion(name)
	if err != nil {
		return nil, err
	}
	l, err := link(data)
	if err != nil {
		return nil, err
	}
	linked := func() *linked { return l }
	return &Release{name: name, version: v, imported: true, features: featuresOf(v), linked: linked}, nil
}

func link(data []byte) (*linked, error) {
	set := &descriptorpb.FileDescriptorSet{}
	if err := proto.Unmarshal(data, set); err != nil {
		return nil, fmt.Errorf("not a descriptor set: %w", err)
	}
	registry, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, fmt.Errorf("the schema is incomplete: %w", err)
	}
	l := &linked{messages: map[string]protoreflect.MessageDescriptor{}}
	for file := range registry.RangeFiles {
		l.files = append(l.files, file)
	}
	slices.SortFunc(l.files, func(a, b protoreflect.FileDescriptor) int {
		return strings.Compare(a.Path(), b.Path())
	})
	for _, file := range l.files {
		for i := range file.Messages().Len() {
			l.messages[ShortName(file.Messages().Get(i))] = file.Messages().Get(i)
		}
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			switch service.Name() { // the alphas' name, and the later one
			case "ClientRMProtocolService", "ApplicationClientProtocolService":
				l.client = service
				l.protocol = Protocol(service)
			case "AMRMProtocolService", "ApplicationMasterProtocolService":
				l.master = service
			case "ContainerManagerService", "ContainerManagementProtocolService":
				l.container = service
			}
		}
	}
	if l.client == nil || l.master == nil || l.container == nil {
		return nil, errors.New("the schema has no YARN client protocol, or none for AMs")
	}
	report := l.messages["ApplicationReport"]
	l.reportsTags = report != nil && report.Fields().ByName("applicationTags") != nil
	l.reportsUnmanaged = report != nil && report.Fields().ByName("unmanaged_application") != nil
	return l, nil
}

// ShortName is a message's or an enum's name without its package and its "Proto" suffix.
func ShortName(d protoreflect.Descriptor) string {
	return strings.TrimSuffix(string(d.Name()), "Proto")
}

// String returns the release's name, such as "2.0.5-alpha".
func (r *Release) String() string { return r.name }

// Imported tells whether an operator added the release.
func (r *Release) Imported() bool { return r.imported }

// Compare orders releases by age, as [cmp.Compare] does.
func (r *Release) Compare(other *Release) int { return r.version.compare(other.version) }

// Files lists the release's .proto files by path.
func (r *Release) Files() []protoreflect.FileDescriptor { return slices.Clone(r.linked().files) }

// Message returns the top-level message with a short name such as "ApplicationReport", or nil.
func (r *Release) Message(name string) protoreflect.MessageDescriptor {
	return r.linked().messages[name]
}

// HasField tells whether the release's message has a field of this name.
func (r *Release) HasField(message string, field protoreflect.Name) bool {
	m := r.Message(message)
	return m != nil && m.Fields().ByName(field) != nil
}

// ReportsTags tells whether the release's reports have an application's tags.
func (r *Release) ReportsTags() bool { return r.linked().reportsTags }

// ReportsUnmanaged tells whether they say that its AM is unmanaged.
func (r *Release) ReportsUnmanaged() bool { return r.linked().reportsUnmanaged }

// ClientService returns the protocol that clients speak to a ResourceManager.
func (r *Release) ClientService() protoreflect.ServiceDescriptor { return r.linked().client }

// MasterService returns the protocol that AMs speak to a ResourceManager.
func (r *Release) MasterService() protoreflect.ServiceDescriptor { return r.linked().master }

// ContainerService returns the protocol that AMs speak to NodeManagers.
func (r *Release) ContainerService() protoreflect.ServiceDescriptor { return r.linked().container }

// Protocol is the name by which RPC headers call a service.
func Protocol(service protoreflect.ServiceDescriptor) string {
	return "org.apache.hadoop.yarn.api." + strings.TrimSuffix(string(service.Name()), "Service") + "PB"
}

// ClientProtocol is the name by which RPC headers call [Release.ClientService].
func (r *Release) ClientProtocol() string { return r.linked().protocol }

// Alpha tells whether the release is of the 2.0.x family, whose messages are numbered in their own way.
func (r *Release) Alpha() bool { return r.ClientService().Name() == "ClientRMProtocolService" }

// BatchesContainers tells whether the release's NMs take several containers in one call.
func (r *Release) BatchesContainers() bool {
	return r.ContainerService().Methods().ByName("startContainers") != nil
}

// HasMethod tells whether the release's client protocol has a method of this name.
func (r *Release) HasMethod(name string) bool {
	return r.ClientService().Methods().ByName(protoreflect.Name(name)) != nil
}
