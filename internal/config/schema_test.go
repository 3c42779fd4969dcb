package config

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// everySection need not be valid: a mapping only has to be there for its keys to be asked for.
const everySection = `
http: {tls: {}}
kafka: {embedded: {}, tls: {}, sasl: {}}
spool: {}
batch: {}
dead_letters: {}
cold: {s3: {}}
limits: {}
events: {}
registry: {}
chain: {}
gate: {}
principals: {p: {}}
subscriptions: {s: {}}
topics:
  a: {class: event}
  m.d.c: {class: measurement, key: k, counts: {type: int16}}
  m.d.f: {class: state, key: k, fields: {v: {type: bool}}}
feeds:
  a: {type: line_protocol, tls: {}}
  b: {type: epics, addresses: h, pvs: [{}], shots: {number: {}, start: {}, trigger: {}, end: {}}}
  c: {type: mqtt, tls: {}, broker: "mqtts://h", subscriptions: [{}]}
  o: {type: opcua, url: "opc.tcp://h", nodes: [{}]}
  e: {type: modbus, dial: "tcp://h", registers: [{}]}
  d:
    {type: frames, dial: "tcp://h:1", topic: m.d.c, sample: int16le, rate: 1, channels: [{key: k}], layout: {
      scratchpad: {counter: {}}, channel_ids: {}, event_rows: {}, header: {counter: {}, length: {}, time: {nanoseconds: {}}, lost: {}, channel: {}}}}
`

var userNames = regexp.MustCompile(`^(feeds|principals|subscriptions)\.\w+|^(topics)\.(?:m\.d\.)?\w+|(\.fields)\.\w+|\[\d+\]`)

func keysOf(schema map[string]any, path string, keys map[string]bool) {
	properties, _ := schema["properties"].(map[string]any)
	for name, inner := range properties {
		keys[path+"."+name] = true
		keysOf(inner.(map[string]any), path+"."+name, keys)
	}
	for _, each := range []string{"items", "additionalProperties"} {
		if inner, is := schema[each].(map[string]any); is {
			keysOf(inner, path, keys)
		}
	}
}

func TestTheSchemaAndTheDocsHaveEveryKey(t *testing.T) {
	root, err := parse("c.yaml", []byte(everySection))
	testenv.Must(t, err)
	read, described := map[string]bool{}, map[string]bool{}
	root.document.asked = func(path, key string) {
		read[strings.TrimSuffix("."+userNames.ReplaceAllString(path, "$1$2$3"), ".")+"."+key] = true
	}
	_, _ = interpret(root)
	keysOf(JSONSchema(), "", described)

	pages, _ := filepath.Glob("../../docs/*.md")
	feedPages, _ := filepath.Glob("../../docs/feeds/*.md")
	var manual []byte
	for _, page := range append(pages, feedPages...) {
		text, err := os.ReadFile(page)
		testenv.Must(t, err)
		manual = append(manual, text...)
	}
	for _, key := range slices.Sorted(maps.Keys(read)) {
		if !described[key] {
			t.Errorf("the schema lacks %s", key)
		}
		delete(described, key)
		if !regexp.MustCompile("[`.{ ]" + filepath.Ext(key)[1:] + "[`:.,}]").Match(manual) {
			t.Errorf("the docs lack %s", key)
		}
	}
	if len(described) > 0 {
		t.Errorf("nothing reads %v", slices.Sorted(maps.Keys(described)))
	}
}
