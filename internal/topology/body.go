package topology

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// BodySchema is a JSON Schema for the bodies of a topic.
type BodySchema struct{ compiled *jsonschema.Schema }

// noLoader keeps a schema from having other files or addresses read.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema can refer only to its own parts")
}

// CompileBodySchema takes the text of one, of any draft.
func CompileBodySchema(text []byte) (*BodySchema, error) {
	const name = "urn:body"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	if err != nil {
		return nil, fmt.Errorf("it is not JSON in UTF-8: %w", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	compiler.AssertFormat()
	if err := compiler.AddResource(name, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return nil, fmt.Errorf("it is not a valid JSON Schema: %s", oneLine(err.Error()))
	}
	return &BodySchema{compiled}, nil
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Check says why a body does not fit the schema. Every body fits a nil one.
func (s *BodySchema) Check(body []byte) error {
	if s == nil {
		return nil
	}
	// A member that comes twice could be checked in one of its values and acted on in the other.
	if !jsontext.Value(body).IsValid() {
		return errors.New("the body is not JSON, or has a member twice")
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(body))
	if err == nil {
		err = s.compiled.Validate(value)
	}
	if err == nil {
		return nil
	}
	_, faults, _ := strings.Cut(err.Error(), "\n- ") // its first line only names the schema
	return fmt.Errorf("the body does not fit its topic's schema: %.1000s", oneLine(strings.ReplaceAll(cmp.Or(faults, err.Error()), "\n- ", "; ")))
}
