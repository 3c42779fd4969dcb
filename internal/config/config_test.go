package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

const valid = `topics:
  m.d.counts:
    class: measurement
    key: coil_id
    counts: {type: int16}
feeds:
  adc:
    type: frames
    listen: tcp://127.0.0.1:4210
    topic: m.d.counts
    sample: int16le
    rate: 1e6
    channels:
      - {key: 001}
      - {key: 1e3, slope: 0.5}
`

func TestErrorsGiveTheLineTheCauseAndTheNearestName(t *testing.T) {
	const field, rate, mqtt = "counts: {type: int16}", "rate: 1e6", "feeds:\n  q: {type: mqtt, broker: 'mqtt://localhost', subscriptions: ["
	for _, c := range [][3]string{
		{"topics:", "topcs:", `:1: unknown key "topcs"; did you mean "topics"?`},
		{"    key: coil_id", "    key: coil_id\n    partitons: 2", `:5: topics.m.d.counts: unknown key "partitons"; did you mean "partitions"?`},
		{"measurement", "measurment", `:3: topics.m.d.counts.class: unknown class "measurment"; did you mean "measurement"?`},
		{"{type: int16}", "{type: flaot32}", `:5: topics.m.d.counts.counts.type: unknown type "flaot32"; did you mean "float32"?`},
		{"topic: m.d.counts", "topic: m.d.count", `:10: feeds.adc.topic: no topic is named "m.d.count"; did you mean "m.d.counts"?`},
		{"int16le", "int16", `:11: feeds.adc.sample: unknown sample format "int16"; did you mean "int16le"?`},
		{"int16le", "int32le", ":14: feeds.adc.channels[0]: m.d.counts holds int16, which cannot take every int32"},
		{"type: frames", "type: frame", `:8: feeds.adc.type: unknown value "frame"; did you mean "frames"?`},
		{"rate: 1e6", "rate: 0", ":12: feeds.adc.rate: 0 is not between"},
		{"slope: 0.5", `slope: "0,5"`, `:15: feeds.adc.channels[1].slope: "0,5" is not a number`},
		{"key: 1e3", "key: 001", ":15: feeds.adc.channels[1]: the channel on line 14 has the same key"},
		{"    rate: 1e6\n", "", ":7: feeds.adc: rate is missing"},
		{"    key: coil_id\n", "", ":2: topics.m.d.counts: key is missing"},
		{"tcp://127.0.0.1:4210", "127.0.0.1:4210", `:9: feeds.adc.listen: "127.0.0.1:4210" is not tcp://HOST:PORT`},
		{"4210", "9470", ":9: feeds.adc.listen: 127.0.0.1:9470 is also the address of http.listen"},
		{"coil_id", `"${INGESTD_UNSET}"`, ":4: topics.m.d.counts.key: the environment variable INGESTD_UNSET is not set"},
		{"coil_id", "time", `:2: topics.m.d.counts: "time" is a column that ingestd adds itself`},
		{"    key: coil_id", "    key: a\n    key: b", ":5: topics.m.d.counts.key: it is already set on line 4"},
		{"    key: coil_id", "\tkey: coil_id", ":4: not valid YAML"},
		{"    key: coil_id", "    key: coil_id # \xb5s", ":4: this is not UTF-8 text"},
		{field, "fields: {v: {type: float64, shape: [3, -1]}}", ":5: topics.m.d.counts.fields.v.shape: lengths in a shape are positive"},
		{field, "fields: {Ip: {type: bool}, ip: {type: bool}}", `:2: topics.m.d.counts: "ip" is used twice`},
		{"feeds:", "cold: {url: ~/cold}\nfeeds:", ":6: cold.url: ~ is not expanded"},
		{field, field + "\n    retention: 3", `:6: topics.m.d.counts.retention: "3" is not a duration`},
		{field, field + "\n    retention: 5h\n    tier_after: 270m", ":7: topics.m.d.counts.tier_after: 4h30m leaves no margin inside the retention of 5h"},
		{"feeds:", "  m.signal: {class: state, key: k, fields: {v: {type: bool}}}\nfeeds:", ":6: topics.m.signal: a state topic is named <machine>.<domain>.<signal>"},
		{"feeds:", "  m.command: {class: command, key: k}\nfeeds:", `:6: topics.m.command: a command topic is named <machine>.commands; did you mean "m.commands"?`},
		{"feeds:", "  m.audit: {class: audit, key: k, partitions: 2}\nfeeds:", ":6: topics.m.audit.partitions: a topic of the class audit has one partition"},
		{"feeds:", "  m.audit: {class: audit, key: k, retention: 1h}\nfeeds:", ":6: topics.m.audit.retention: a topic of the class audit has no retention"},
		{"feeds:", "  m.d_counts: {class: event}\nfeeds:", ":6: topics.m.d_counts: m.d.counts and m.d_counts collide"},
		{"feeds:", "spool: {max_size: '1,5GiB'}\nfeeds:", `:6: spool.max_size: "1,5GiB" is not a size`},
		{"feeds:", "http: {listen: '0.0.0.0:80'}\nfeeds:", ":6: http.listen: anyone who reaches 0.0.0.0:80 could read and write"},
		{"feeds:", "kafka: {embedded: {listen: '0.0.0.0:1'}}\nfeeds:", ":6: kafka.embedded.listen: the embedded broker listens on loopback only"},
		{"feeds:", "principals: {a: {role: sendr}}\nfeeds:", `:6: principals.a.role: unknown role "sendr"; did you mean "sender"?`},
		{"feeds:", "principals: {a: {role: sender, topics: []}}\nfeeds:", ":6: principals.a.topics: name at least one"},
		{"feeds:", "principals: {a: {role: sender, token:hush}}\nfeeds:", `:6: principals.a: put a space after "token:"`},
		{"feeds:", "principals: {a: {role: sender, token: x}, b: {role: analyst, token: x}}\nfeeds:", ":6: principals.b: it has the same token as a"},
		{"feeds:", "principals: {a: {role: sender}, a.b: {role: analyst}}\nfeeds:", ":6: principals.a.b: it would share consumer groups with a"},
		{"feeds:", "gate: {name: main, token_keys: []}\nfeeds:", ":6: gate.token_keys: name at least one public key"},
		{rate, rate + "\n    layout: {header: {size: 4, counter: {at: 2, type: uint32le}}}", ":13: feeds.adc.layout.header.counter: it ends at byte 6"},
		{rate, rate + "\n    layout: {header: {size: 4}}", ":13: feeds.adc.layout: give rows or header.length"},
		{rate, rate + "\n    layout: {rows: 1, header: {size: 4, magic: 0x057b}}", `:13: feeds.adc.layout.header.magic: "0x057b" is not bytes in hexadecimal`},
		{rate, rate + "\n    layout: {bits: 14, shift: 4}", ":13: feeds.adc.layout: bits and shift together are more"},
		{rate, rate + "\n    pretrigger: 5", ":13: feeds.adc.pretrigger: it needs `anchor: trigger`"},
		{"listen: tcp", "dial: udp", ":7: feeds.adc: over UDP a feed listens"},
		{"feeds:", "feeds:\n  e: {type: epics, topic: m.d.counts, pvs: [a, {pv: b, key: a}]}", ":7: feeds.e.pvs[1]: the PV on line 7 has the same name, or"},
		{"feeds:", mqtt + `{filter: "a/{coil}", payload: number, topic: m.d.counts, key: k}]}`, `:7: feeds.q.subscriptions[0]: coil is not the key or a label`},
		{"feeds:", mqtt + `{filter: "a/+", payload: number, topic: m.d.counts}]}`, ":7: feeds.q.subscriptions[0]: a number needs its key"},
		{"feeds:", mqtt + `{filter: "a/#", payload: line_protocol}, {filter: "+", payload: line_protocol}]}`, ":7: feeds.q.subscriptions[1]: a message could match both"},
		{"feeds:", "---\nfeeds:", ":7: a second YAML document starts here"},
	} {
		_, err := Parse("c.yaml", []byte(strings.Replace(valid, c[0], c[1], 1)))
		if err == nil || !strings.HasPrefix(err.Error(), "c.yaml"+c[2]) || strings.Contains(err.Error(), "\n") {
			t.Errorf("with %q\ngot  %v\nwant c.yaml%s", c[1], err, c[2])
		}
	}
}

func TestAFileAsPeopleSaveItGivesTheSameConfig(t *testing.T) {
	t.Setenv("INGESTD_RATE", "1_000_000")
	want, err := Parse("c.yaml", []byte(valid))
	testenv.Must(t, err)
	if channels := want.Feeds[0].Channels(); channels[0].Key != "001" || channels[1].Key != "1e3" {
		t.Errorf("keys that look like numbers were changed: %+v", channels)
	}
	for name, text := range map[string]string{
		"Windows":          "\uFEFF" + strings.ReplaceAll(valid, "\n", "\r\n"),
		"no last newline":  strings.TrimSpace(valid),
		"document markers": "# a title\n---\n" + valid + "...\n",
		"an empty section": valid + "kafka:\n  # brokers: [a:1]\n",
		"the environment":  strings.Replace(valid, "1e6", "${INGESTD_RATE}", 1),
		"an anchor":        strings.NewReplacer("{key: 001}", "&first {key: 001}", "{key: 1e3,", "{<<: *first, key: 1e3,").Replace(valid),
	} {
		if got, err := Parse("c.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: the config differs: %v", name, err)
		}
	}
}

func TestTheReferenceShowsTheDefaults(t *testing.T) {
	reference, err := Parse("c.yaml", testenv.ReadShared(t, "reference.yaml"))
	testenv.Must(t, err)
	minimal, err := Parse("c.yaml", []byte(valid))
	testenv.Must(t, err)
	if !reflect.DeepEqual(reference.Startup, minimal.Startup) {
		t.Errorf("reference %+v\ndefaults  %+v", reference.Startup, minimal.Startup)
	}
	shown, assumed := reference.Rules.Topology.Lookup("coil_current"), minimal.Rules.Topology.Lookup("m.d.counts")
	if shown.Policy() != assumed.Policy() || shown.Partitions != assumed.Partitions || assumed.Linger != 100*time.Millisecond {
		t.Errorf("reference %+v\ndefaults  %+v", shown, assumed)
	}
}

// examples returns each file in configs, and the config on each feed's page.
func examples(t testing.TB) map[string]string {
	texts := map[string]string{"starter.yaml": Starter}
	files, _ := filepath.Glob("../../configs/*.yaml")
	pages, _ := filepath.Glob("../../docs/feeds/*.md")
	for _, name := range append(files, pages...) {
		text, err := os.ReadFile(name)
		testenv.Must(t, err)
		texts[name] = string(text)
		if filepath.Ext(name) == ".md" {
			_, rest, _ := strings.Cut(texts[name], "```yaml\n")
			texts[name], _, _ = strings.Cut(rest, "```")
		}
	}
	if len(files) == 0 || len(pages) == 0 {
		t.Fatal("no examples were found")
	}
	return texts
}

func TestEveryExampleLoads(t *testing.T) {
	for name, text := range examples(t) {
		if _, err := Parse(name, []byte(text)); err != nil {
			t.Error(err)
		}
	}
}

func TestAddressesNeedNoQuotes(t *testing.T) {
	c, err := Parse("c.yaml", []byte(valid+"kafka: {brokers: [kafka1:9092, 127.0.0.1:9093]}\nhttp: {listen: localhost:1}"))
	testenv.Must(t, err)
	if got := strings.Join(c.Kafka.Brokers, " ") + " " + c.HTTP.Listen; got != "kafka1:9092 127.0.0.1:9093 localhost:1" {
		t.Errorf("got %s", got)
	}
}

func TestRelativePathsStartAtTheFile(t *testing.T) {
	c, err := Parse("/etc/daq/c.yaml", []byte(valid+"data_dir: ../state\ncold: {url: archive}"))
	testenv.Must(t, err)
	if c.DataDir != filepath.FromSlash("/etc/state") || c.Cold.Folder != filepath.FromSlash("/etc/daq/archive") {
		t.Errorf("got %s and %s", c.DataDir, c.Cold.Folder)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(valid + "spool: &a {max_size: 1GiB, grace: 1d}\nlimits: {<<: [*a], series: 5}\nservices: [tier]")
	for _, text := range examples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "tls") {
			t.Skip("it would open whatever files the text names")
		}
		if c, err := Parse("c.yaml", []byte(text)); err != nil && !strings.HasPrefix(err.Error(), "c.yaml:") {
			t.Errorf("the error does not say where: %v", err)
		} else if err == nil && len(c.Rules.Topology.Topics()) < 3 {
			t.Error("a config with no topic passed")
		}
	})
}
