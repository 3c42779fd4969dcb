package schemaregistry

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/topology"
)

const version = 1

const removed = " would be removed"

// Facts is a topic as the registry keeps it. They stand in the schema's text, since some registries drop metadata.
type Facts struct {
	Version int `json:"version"`
	// Revision makes each text new, or going back to an earlier one would add no version.
	Revision   int              `json:"revision"`
	Class      topology.Class   `json:"class"`
	Key        string           `json:"key,omitempty"`
	Labels     []string         `json:"labels,omitempty"`
	Fields     []topology.Field `json:"fields,omitempty"`
	Counts     bool             `json:"counts,omitempty"`
	Partitions int              `json:"partitions"`
	Retention  string           `json:"retention"`
}

func factsOf(topic *topology.Topic) Facts {
	return Facts{
		Version: version, Class: topic.Class, Key: topic.Key, Labels: topic.Labels, Fields: topic.Fields,
		Counts: topic.Counts, Partitions: topic.Partitions, Retention: topic.Kept(),
	}
}

// text returns a JSON Schema of one sample as a flat row, with the facts beside it.
func (f Facts) text(topic string) string {
	document := map[string]any{"$schema": "http://json-schema.org/draft-07/schema#", "title": topic, "x-ingestd": f}
	if f.Class.HasSamples() {
		text := map[string]any{"type": "string"}
		properties := map[string]any{topology.TimeColumn: map[string]any{"type": "string", "format": "date-time"}, f.Key: text}
		for _, label := range f.Labels {
			properties[label] = text
		}
		for _, field := range f.Fields {
			properties[field.Name] = property(field)
		}
		document["type"], document["properties"] = "object", properties
	}
	encoded, _ := json.Marshal(document) // it holds only text and numbers
	return string(encoded)
}

func property(field topology.Field) map[string]any {
	schema := map[string]any{"type": "string"}
	switch {
	case field.Type.Float():
		schema["type"] = []string{"number", "string"} // NaN and the infinities are text
	case field.Type.Numeric():
		schema["type"] = "integer"
	case field.Type == topology.Bool:
		schema["type"] = "boolean"
	}
	for range field.Shape {
		schema = map[string]any{"type": "array", "items": schema}
	}
	return schema
}

func readFacts(text string) (Facts, error) {
	var document struct {
		Facts Facts `json:"x-ingestd"`
	}
	if err := json.Unmarshal([]byte(text), &document); document.Facts.Version > version {
		return Facts{}, formatversion.Newer("its schema", document.Facts.Version, version)
	} else if err != nil || document.Facts.Version == 0 {
		return Facts{}, errors.New("its schema is not one that ingestd registered")
	}
	return document.Facts, nil
}

// compare returns what differs from the registered facts: what their readers would not notice, and what would break them.
func (f Facts) compare(old Facts) (harmless, breaking []string) {
	differs := func(into *[]string, what string, was, is any) {
		if !reflect.DeepEqual(was, is) {
			*into = append(*into, fmt.Sprintf("%s would change from %q to %q", what, fmt.Sprint(was), fmt.Sprint(is)))
		}
	}
	differs(&breaking, "the class", old.Class, f.Class)
	differs(&breaking, "the key", old.Key, f.Key)
	differs(&breaking, "counts", old.Counts, f.Counts)
	differs(&harmless, "the retention", old.Retention, f.Retention)
	differs(&harmless, "the partitions", old.Partitions, f.Partitions)
	was, is := old.columns(), f.columns()
	for _, name := range slices.Sorted(maps.Keys(was)) {
		if is[name] == "" {
			breaking = append(breaking, name+removed)
		} else {
			differs(&breaking, name, was[name], is[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(is)) {
		if was[name] == "" {
			harmless = append(harmless, name+" is added")
		}
	}
	return harmless, breaking
}

// columns describes each label and field, by a name that says which it is.
func (f Facts) columns() map[string]string {
	columns := map[string]string{}
	for _, label := range f.Labels {
		columns["the label "+label] = "text"
	}
	for _, field := range f.Fields {
		if columns["the field "+field.Name] = field.TypeName(); field.Unit != "" {
			columns["the field "+field.Name] += " in " + field.Unit
		}
	}
	return columns
}
