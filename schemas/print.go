package schemas

import (
	"fmt"
	"io"

	"github.com/jhump/protoreflect/v2/protoprint"
	"github.com/jhump/protoreflect/v2/protoresolve"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Print writes the release as .proto text: all of it, or the named files, messages, enums and services.
func (r *Release) Print(w io.Writer, names ...string) error {
	var chosen []protoreflect.Descriptor
	for _, name := range names {
		d := r.find(name)
		if d == nil {
			return fmt.Errorf("%s has no file, message, enum or service called %q", r, name)
		}
		chosen = append(chosen, d)
	}
	if len(names) == 0 {
		for _, file := range r.Files() {
			chosen = append(chosen, file)
		}
	}
	printer := protoprint.Printer{Compact: true}
	for _, d := range chosen {
		text, err := printer.PrintProtoToString(d)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "// %s, Hadoop %s\n%s\n", d.ParentFile().Path(), r, text); err != nil {
			return err
		}
	}
	return nil
}

// find returns the file with this path, or the definition with this name, with or without its "Proto" suffix.
func (r *Release) find(name string) protoreflect.Descriptor {
	for _, file := range r.Files() {
		if file.Path() == name {
			return file
		}
		for _, short := range []string{name, name + "Proto"} {
			fullName := file.Package().Append(protoreflect.Name(short))
			switch d := protoresolve.FindDescriptorByNameInFile(file, fullName); d.(type) {
			case protoreflect.MessageDescriptor, protoreflect.EnumDescriptor, protoreflect.ServiceDescriptor:
				return d
			}
		}
	}
	return nil
}
