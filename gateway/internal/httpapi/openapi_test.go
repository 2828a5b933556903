package httpapi

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/yarngate/yarngate/gateway/api"
)

type schema struct {
	Type       string            `yaml:"type"`
	Ref        string            `yaml:"$ref"`
	Items      *schema           `yaml:"items"`
	Values     *schema           `yaml:"additionalProperties"`
	Properties map[string]schema `yaml:"properties"`
}

func TestOpenAPIDescribesEveryRouteAndField(t *testing.T) {
	var spec struct {
		Paths map[string]map[string]struct {
			Security []any `yaml:"security"`
		} `yaml:"paths"`
		Components struct {
			Schemas map[string]schema `yaml:"schemas"`
		} `yaml:"components"`
	}
	if err := yaml.Unmarshal([]byte(api.OpenAPI), &spec); err != nil {
		t.Fatal(err)
	}
	described, served := map[string]bool{}, map[string]bool{}
	for path, methods := range spec.Paths {
		for method, operation := range methods {
			described[strings.ToUpper(method)+" "+path] = len(operation.Security) > 0
		}
	}
	for _, route := range new(API).routes() {
		served[route.pattern] = route.access != anyone
	}
	if !maps.Equal(described, served) {
		t.Errorf("the routes, and whether they need the token:\ndescribed %v\nserved    %v", described, served)
	}

	seen := map[string]bool{"Amount": true}
	var compare func(path string, s *schema, goType reflect.Type)
	compare = func(path string, s *schema, goType reflect.Type) {
		wanted := map[reflect.Kind]string{
			reflect.String: "string", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Int64: "integer",
			reflect.Float64: "number", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "string",
		}[goType.Kind()]
		if goType.Kind() == reflect.Pointer {
			compare(path, s, goType.Elem())
			return
		}
		switch name := goType.Name(); {
		case s == nil:
			t.Errorf("%s has no schema", path)
		case name != "" && goType.PkgPath() != "" && goType != reflect.TypeFor[time.Time]():
			if s.Ref != "#/components/schemas/"+name {
				t.Errorf("%s refers to %q, not to %s", path, s.Ref, name)
			} else if !seen[name] {
				seen[name] = true
				left := maps.Clone(spec.Components.Schemas[name].Properties)
				for field := range goType.Fields() {
					if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "-" {
						compare(name+"."+key, new(left[key]), field.Type)
						delete(left, key)
					}
				}
				if len(left) > 0 {
					t.Errorf("%s has no %v", name, slices.Collect(maps.Keys(left)))
				}
			}
		case s.Type != wanted:
			t.Errorf("%s is %q, want %q", path, s.Type, wanted)
		case wanted == "array":
			compare(path+"[]", s.Items, goType.Elem())
		case wanted == "object":
			compare(path+"{}", s.Values, goType.Elem())
		}
	}
	for _, value := range []any{
		api.Status{}, api.Jobs{}, api.Queue{}, api.Ask{}, api.Answers{}, api.DryRun{}, api.Explanation{},
		api.Release{}, api.Released{}, api.Backup{}, api.Reload{}, api.Retired{}, api.Error{},
		api.RecurringJobs{}, api.WhatIf{}, api.Plan{}, api.MigrationChange{}, api.Migrations{}, api.MigrationStatus{},
		api.Rollback{}, api.Finish{}, api.Finished{}, api.Event{}, api.Capacity{}, api.Logs{},
	} {
		goType := reflect.TypeOf(value)
		compare(goType.Name(), &schema{Ref: "#/components/schemas/" + goType.Name()}, goType)
	}
	for _, ref := range regexp.MustCompile(`schemas/(\w+)`).FindAllStringSubmatch(api.OpenAPI, -1) {
		if !seen[ref[1]] {
			t.Errorf("%s is no type of the API", ref[1])
		}
	}
}
