package console

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
)

var update = flag.Bool("update", false, "rewrite api.d.ts")

// declare adds the structs that a type refers to, and returns its name in TypeScript.
func declare(t reflect.Type, declared map[string]string) string {
	switch {
	case t == reflect.TypeFor[api.Amount]():
		return "string | number"
	case t == reflect.TypeFor[time.Time]() || t.Kind() == reflect.String:
		return "string"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case t.Kind() == reflect.Pointer:
		return declare(t.Elem(), declared)
	case t.Kind() == reflect.Slice:
		return declare(t.Elem(), declared) + "[]"
	case t.Kind() == reflect.Map:
		return "Record<string, " + declare(t.Elem(), declared) + ">"
	case t.Kind() != reflect.Struct:
		return "number"
	case declared[t.Name()] != "":
		return t.Name()
	}
	declared[t.Name()] = "under way"
	text := "  interface " + t.Name() + " {\n"
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		kind := declare(field.Type, declared)
		if options != "" {
			name += "?"
		} else if field.Type.Kind() == reflect.Slice {
			kind += " | null"
		}
		text += fmt.Sprintf("    %s: %s;\n", name, kind)
	}
	declared[t.Name()] = text + "  }\n"
	return t.Name()
}

func TestTheScriptsAreCheckedAgainstTheAPIsOwnTypes(t *testing.T) {
	declared := map[string]string{}
	for _, value := range []any{
		api.Status{}, api.Jobs{}, api.Capacity{}, api.Answers{}, api.Explanation{}, api.Migrations{},
		api.MigrationStatus{}, api.MigrationChange{}, api.Plan{}, api.Finished{}, api.Logs{},
	} {
		declare(reflect.TypeOf(value), declared)
	}
	wanted := "// Generated from package gateway/api by `go test -update`. DO NOT EDIT.\n\ndeclare namespace api {\n"
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		wanted += declared[name]
	}
	wanted += "}\n"
	if *update {
		if err := os.WriteFile("api.d.ts", []byte(wanted), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if stored, _ := os.ReadFile("api.d.ts"); string(stored) != wanted {
		t.Error("api.d.ts is out of date; run `go test -update` in this folder")
	}
}
