package jsonfeed

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// addValue adds a body that is nothing but the value of one field.
func (r *reader) addValue(body []byte) {
	name, value := cmp.Or(r.batch.Origin.Field, r.topic.Fields[0].Name), jsontext.Value(bytes.TrimSpace(body))
	if !utf8.Valid(body) {
		r.batch.Refuse(r.topic, "", body, deadletter.Refuse(deadletter.Syntax, "the value is not text in UTF-8"))
		return
	} else if name == topology.TimeColumn || r.topic.Identifies(name) {
		r.batch.Refuse(r.topic, "", body, deadletter.Refuse(deadletter.UndeclaredField, "%s is no field of %s", name, r.topic.Name))
		return
	}
	at := r.topic.FieldIndex(name)
	if truth, known := sheet.Truth(value); known && at >= 0 && r.topic.Fields[at].Type == topology.Bool {
		value = strconv.AppendBool(nil, truth)
	} else if isText := at >= 0 && r.topic.Fields[at].Type == topology.String; isText || !value.IsValid() {
		// Devices also write +1.5, 021.5 and nan.
		if number, err := strconv.ParseFloat(string(value), 64); !isText && err == nil && (math.Abs(number) < 1<<53 || number-number != 0) {
			column := block.Float64(name, number)
			value = column.AppendJSON(nil, 0)
		} else {
			value, _ = jsontext.AppendQuote(nil, body) // it is UTF-8
		}
	}
	r.members = []member{{[]byte(name), value}}
	r.addMembers(body, nil)
}
