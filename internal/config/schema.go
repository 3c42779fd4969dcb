package config

import (
	_ "embed"

	"go.yaml.in/yaml/v4"
)

// Starter is a commented config for a newcomer to edit.
//
//go:embed starter.yaml
var Starter string

//go:embed schema.yaml
var schemaText []byte

// JSONSchema describes a config to editors. A test holds its keys against those that are read.
func JSONSchema() map[string]any {
	var schema map[string]any
	_ = yaml.Unmarshal(schemaText, &schema) // the same test has read it
	delete(schema, "parts")
	return schema
}
