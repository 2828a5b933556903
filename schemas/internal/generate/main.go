// Command generate writes the Go types of the newest release's protocols to standard output.
package main

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"

	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/yarngate/yarngate/schemas"
)

// The package and path are our own, so that they cannot clash with another Hadoop library in one binary.
const (
	protoPackage = "yarngate.yarn"
	protoPath    = "yarngate/yarn.proto"
	goPackage    = "github.com/yarngate/yarngate/schemas/yarnpb"
)

func main() {
	if err := generate(); err != nil {
		log.Fatal(err)
	}
}

func generate() error {
	types := typeSet{map[string]*descriptorpb.DescriptorProto{}, map[string]*descriptorpb.EnumDescriptorProto{}}
	newest := schemas.Newest()
	services := []protoreflect.ServiceDescriptor{
		newest.ClientService(), newest.MasterService(), newest.ContainerService(),
	}
	for _, service := range services {
		for i := range service.Methods().Len() {
			types.add(service.Methods().Get(i).Input())
			types.add(service.Methods().Get(i).Output())
		}
	}
	types.add(newest.Message("YARNDelegationTokenIdentifier"))

	file := &descriptorpb.FileDescriptorProto{
		Name:    new(protoPath),
		Package: new(protoPackage),
		Options: &descriptorpb.FileOptions{GoPackage: new(goPackage)},
	}
	for _, name := range slices.Sorted(maps.Keys(types.messages)) {
		file.MessageType = append(file.MessageType, types.messages[name])
	}
	for _, name := range slices.Sorted(maps.Keys(types.enums)) {
		file.EnumType = append(file.EnumType, types.enums[name])
	}
	plugin, err := protogen.Options{}.New(&pluginpb.CodeGeneratorRequest{
		FileToGenerate: []string{protoPath},
		ProtoFile:      []*descriptorpb.FileDescriptorProto{file},
	})
	if err != nil {
		return err
	}
	gengo.GenerateVersionMarkers = false
	gengo.GenerateFile(plugin, plugin.Files[0])
	response := plugin.Response()
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	_, err = os.Stdout.WriteString(response.GetFile()[0].GetContent())
	return err
}

// typeSet gathers the types that a message reaches, at the top level and under their short names.
type typeSet struct {
	messages map[string]*descriptorpb.DescriptorProto
	enums    map[string]*descriptorpb.EnumDescriptorProto
}

func (set typeSet) add(message protoreflect.MessageDescriptor) {
	name := schemas.ShortName(message)
	if set.messages[name] != nil {
		return
	}
	copied := proto.CloneOf(protodesc.ToDescriptorProto(message))
	copied.Name = &name
	copied.NestedType = nil
	copied.EnumType = nil
	set.messages[name] = copied
	for i, field := range copied.GetField() {
		var target protoreflect.Descriptor
		if nested := message.Fields().Get(i).Message(); nested != nil {
			target = nested
			set.add(nested)
		} else if enum := message.Fields().Get(i).Enum(); enum != nil {
			target = enum
			values := protodesc.ToEnumDescriptorProto(enum)
			values.Name = new(schemas.ShortName(enum))
			set.enums[values.GetName()] = values
		} else {
			continue
		}
		field.TypeName = new(fmt.Sprintf(".%s.%s", protoPackage, schemas.ShortName(target)))
	}
}
