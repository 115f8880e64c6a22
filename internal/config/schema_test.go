package config_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"sluice/internal/config"
)

func TestSchemaAgreesWithCheck(t *testing.T) {
	t.Parallel()
	text, err := config.Schema()
	must(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	must(t, compiler.AddResource("sluice.schema.json", document))
	schema, err := compiler.Compile("sluice.schema.json")
	must(t, err)

	configs := map[string]bool{
		"x-a: 1\nconnections: {a: {url: 'mqtt://h', version: 3.1, username: u, password: 0123, enabled: '${ON:-true}'}}": true,
		"connections: {a: {url: ['mqtt://h'], lifetime: none}}\nservices:\n  a:\n    log:":                               true,
		"trigers: {}": false,
		"broker: {}\nservices: {a: {log: {}}}\ntriggers: {a: {topic: a, service: a, qos: 3}}":       false,
		"broker: {}\nservices: {a: {log: {}}}\ntriggers: {a: {topic: a, service: a, decode: jsno}}": false,
		"services: {a: {file: {}}}": false,
	}
	examples, err := filepath.Glob("../../examples/*.yaml")
	must(t, err)
	for _, path := range append(examples, "../cli/init.yaml", "../cli/demo.yaml") {
		src, err := os.ReadFile(path)
		must(t, err)
		configs[string(src)] = true
	}
	for src, valid := range configs {
		var document any
		must(t, yaml.Load([]byte(src), &document))
		asJSON, err := json.Marshal(document)
		must(t, err)
		instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		must(t, err)
		bySchema := schema.Validate(instance)
		_, byCheck := config.Parse("../../examples/sluice.yaml", []byte(src), config.Options{})
		if (bySchema == nil) != valid || (byCheck == nil) != valid {
			t.Errorf("%s\nshould be valid: %t; the schema says %v; check says %v", src, valid, bySchema, byCheck)
		}
	}
}
