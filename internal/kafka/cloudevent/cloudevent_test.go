package cloudevent

import (
	"maps"
	"testing"
)

// Binary and legacy events, and replays, all pass through the structured form.
func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"specversion":"1.0","id":"1","source":"/a b","type":"t","n":7,"time":"2025-03-01T12:00:00.5+01:00","data":{"a":[1e400]}}`))
	f.Add([]byte(`{"specversion":"1.0","id":"1","source":"s","type":"t","data_base64":"e30=","datacontenttype":"text/json"}`))
	f.Add([]byte(`{"event-type":"order.created","event-type-version":"v1","data":"text"}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, text []byte) {
		e, err := Parse(text)
		if err != nil {
			_ = e.Type()
			if e, err = FromLegacy("app", text); err != nil {
				return
			}
		}
		again, err := Parse(Text(e))
		if err != nil || !maps.Equal(headersOf(e), headersOf(again)) {
			t.Fatalf("%s became %s: %v", text, Text(e), err)
		}
	})
}
