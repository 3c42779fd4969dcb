package topology

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// wantError checks that an error has some text, or that there is no error if the text is empty.
func wantError(t *testing.T, about any, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("%v: got the error %v, want %q", about, err, text)
	}
}

func namesOf(topics []*Topic) string {
	var names []string
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	return strings.Join(names, " ")
}

func TestATopicBringsItsDeadLettersAndItsMachinesShots(t *testing.T) {
	topics, coils := New(), Measurement.Defaults("m.d.coils")
	coils.Aliases = []string{"coils", "m.d.old"}
	for _, topic := range []*Topic{coils, Command.Defaults("m.commands"), Event.Defaults("plant.tripped")} {
		testenv.Must(t, topics.Add(topic))
	}
	const want = "dlq.unrouted m.d.old m.d.coils dlq.m.d.old dlq.m.d.coils m.shots dlq.m.shots m.commands dlq.m.commands plant.tripped dlq.plant.tripped"
	if got := namesOf(topics.Stored()); got != want || !slices.Equal(topics.Machines(), []string{"m"}) {
		t.Errorf("got the topics %s, of the machines %v", got, topics.Machines())
	}
	shots, err := topics.Shots("m")
	if err != nil || !shots.IsShots() || shots.Fed() || !shots.ShotKeyed() || !coils.Fed() || coils.IsShots() {
		t.Errorf("the shots are %+v: %v", shots, err)
	}
	if letters := topics.Lookup("dlq.m.d.coils"); letters.Parent != coils || !letters.Tiered() || topics.Lookup("dlq.m.commands").Tiered() {
		t.Errorf("the dead letters are %+v", letters)
	}
	if found, err := topics.Find("coils"); found != coils {
		t.Errorf("an alias finds %v: %v", found, err)
	}
	_, err = topics.Find("m.d.coil")
	wantError(t, "a misspelt topic", err, `did you mean "m.d.coils"`)
	_, err = topics.Shots("plant")
	wantError(t, "an event's first segment", err, `no machine is named "plant"; use one of m`)
}

func TestNamesThatCollideAreRefused(t *testing.T) {
	for _, c := range []struct {
		topic   Topic
		problem string
	}{
		{Topic{Name: "m.d.b", Class: State, Aliases: []string{"m.d.a"}}, `"m.d.a" is already taken by m.d.a`},
		{Topic{Name: "m.shots", Class: Event}, "already taken"},
		{Topic{Name: "m_d.a", Class: Event}, "collide"},
		{Topic{Name: "m.d.a", Original: "m.d.a!", Class: Event}, "both clean to"},
		{Topic{Name: "m.d.A", Class: State}, ""},
	} {
		topics := New()
		testenv.Must(t, topics.Add(Measurement.Defaults("m.d.a")))
		wantError(t, c.topic.Name, topics.Add(&c.topic), c.problem)
	}
}

func TestEachClassHasItsFormOfName(t *testing.T) {
	for _, c := range [][3]string{
		{"measurement", "m.d.signal-1_a", ""},
		{"measurement", "m.signal", "has 2 segments"},
		{"state", "m.d.a.b", "has 4 segments"},
		{"state", "m..a", "not a valid name"},
		{"state", "m.d.µ", "not a valid name"},
		{"state", "dlq.d.a", "kept for dead letters"},
		{"event", strings.Repeat("a", 245), ""},
		{"event", strings.Repeat("a", 246), "at most 245"},
		{"proposal", "m.proposals", ""},
		{"audit", "m.d.audit", `did you mean "m.audit"`},
	} {
		class, err := ParseClass(c[0])
		testenv.Must(t, err)
		wantError(t, c[1], ValidateName(c[1], class), c[2])
	}
	_, err := ParseClass(string(DeadLetter))
	wantError(t, DeadLetter, err, "unknown class")
}

func TestWhatANameSaysOfItsTopic(t *testing.T) {
	for name, want := range map[string][2]bool{"m.audit": {true, true}, "m.commands": {true, false}, "m.shots": {false, true}, "m.d.audit": {}, "dlq.m.shots": {}} {
		if got := [2]bool{ChainName(name), Vital(name)}; got != want {
			t.Errorf("%s: chained and vital are %v", name, got)
		}
	}
	for _, name := range []string{"", "m.d.a"} {
		if parent, isLetters := DeadLetterParent(DeadLetterName(name)); parent != name || !isLetters {
			t.Errorf("the dead letters of %q belong to %q", name, parent)
		}
	}
	if letters, samples := Undeclared("dlq.m.d.a"), Undeclared("m.d.a"); letters.Class != DeadLetter || !samples.Tiered() || samples.Fed() {
		t.Errorf("the stand-ins for undeclared topics are %+v and %+v", letters, samples)
	}
}

func TestEachClassHasItsPolicyInKafka(t *testing.T) {
	history, brief := State.Defaults(""), Event.Defaults("")
	history.TierAfter, brief.Retention = 90*time.Minute, 5*time.Minute
	for _, c := range []struct {
		topic            *Topic
		settings, policy string
	}{
		{Measurement.Defaults(""), "delete 259200000  ", "kept 72h, in Parquet within 4h"},
		{State.Defaults(""), "compact -1 3600000 0", "compacted"},
		{history, "compact -1 3600000 32400000", "compacted, history in Parquet within 1h30m"},
		{Proposal.Defaults(""), "delete 2592000000  ", "kept 720h"},
		{Command.Defaults(""), "delete -1  ", "kept for ever"},
		{Audit.Defaults(""), "delete -1  ", "kept for ever"},
		{Event.Defaults(""), "delete 2592000000 604800000 ", "kept 720h"},
		{brief, "delete 300000 300000 ", "kept 5m"},
	} {
		config := c.topic.KafkaConfig()
		got := strings.Join([]string{config["cleanup.policy"], config["retention.ms"], config["segment.ms"], config["min.compaction.lag.ms"]}, " ")
		if got != c.settings || c.topic.Policy() != c.policy || config["retention.bytes"] != "-1" || config["message.timestamp.type"] != "LogAppendTime" {
			t.Errorf("%s: got %v and %q", c.topic.Class, config, c.topic.Policy())
		}
	}
	for _, c := range []struct {
		topic          *Topic
		setting, value string
		tolerated      bool
	}{
		{history, "min.compaction.lag.ms", "32400000", true},
		{history, "min.compaction.lag.ms", "32399999", false},
		{history, "retention.ms", "1000", true},
		{history, "cleanup.policy", "compact,delete", false},
		{Audit.Defaults(""), "retention.ms", "604800000", false},
		{Audit.Defaults(""), "retention.bytes", "1000", false},
		{brief, "segment.ms", "1", true},
	} {
		if c.topic.Tolerates(c.setting, c.value) != c.tolerated {
			t.Errorf("%s with %s=%s: tolerated is %t", c.topic.Class, c.setting, c.value, !c.tolerated)
		}
	}
}

func TestASchemaMustFitEveryFormat(t *testing.T) {
	one := func(name string, t Type, shape ...int) []Field { return []Field{{Name: name, Type: t, Shape: shape}} }
	for _, c := range []struct {
		schema  Schema
		problem string
	}{
		{Schema{Key: "k", Labels: []string{"axis"}, Fields: one("value", Float32, AnyLength, 2)}, ""},
		{Schema{Key: ShotColumn, Fields: one("slope", Bool)}, ""},
		{Schema{Key: "k", Fields: one("v", Uint8, MaxSampleBytes)}, ""},
		{Schema{Key: "k"}, "at least one field"},
		{Schema{Key: "k", Labels: make([]string, MaxColumns), Fields: one("v", Bool)}, "at most 512"},
		{Schema{Fields: one("v", Bool)}, "1 to 245 characters"},
		{Schema{Key: "k", Fields: one("v", 0)}, "needs a type"},
		{Schema{Key: "k", Fields: one("v", String, 2)}, "not text"},
		{Schema{Key: "k", Fields: one("v", Int8, 1, 1, 1, 1, 1)}, "at most 4 dimensions"},
		{Schema{Key: "k", Fields: one("v", Int8, 2, AnyLength)}, "are positive"},
		{Schema{Key: "k", Fields: one("v", Float64, 1<<40, 1<<40)}, "above the limit"},
		{Schema{Key: "k", Fields: append(one("v", Uint8, MaxSampleBytes), one("w", Bool, 1)...)}, "one sample takes 67108865 bytes"},
		{Schema{Key: "k", Fields: one("Time", Bool)}, "ingestd adds itself"},
		{Schema{Key: "k", Fields: one("t", Bool)}, "ingestd adds itself"},
		{Schema{Key: "k", Labels: []string{ShotColumn}, Fields: one("v", Bool)}, "ingestd adds itself"},
		{Schema{Key: "k", Fields: one("K", Bool)}, "used twice"},
		{Schema{Key: "slope", Counts: true, Fields: one(CountsColumn, Int16)}, "ingestd adds itself"},
		{Schema{Key: "k", Counts: true, Fields: one(CountsColumn, Int16, 2)}, "a single number"},
	} {
		wantError(t, c.schema.Fields, c.schema.Validate(), c.problem)
	}
}

func TestAUnionHasTheColumnsOfBothSchemasOrIsRefused(t *testing.T) {
	a, b := Field{Name: "a", Type: Int16}, Field{Name: "b", Type: Float32, Shape: []int{2}}
	old := &Schema{Key: "k", Labels: append(make([]string, 0, 4), "x"), Fields: []Field{a}}
	union, err := old.Union(&Schema{Key: "k", Labels: []string{"y", "x"}, Fields: []Field{b, a}})
	if want := (&Schema{Key: "k", Labels: []string{"x", "y"}, Fields: []Field{a, b}}); !reflect.DeepEqual(union, want) || old.Labels[:2][1] != "" {
		t.Fatalf("got %+v and %v", union, err)
	}
	if same, err := union.Union(old); same != union {
		t.Errorf("a schema that has every column is not its own union: %v", err)
	}
	for problem, other := range map[string]*Schema{
		"the key is k in some samples and id":           {Key: "id", Fields: []Field{a}},
		"some samples are counts":                       {Key: "k", Fields: []Field{a}, Counts: true},
		"b is float32 [2] in some samples and float32 ": {Key: "k", Fields: []Field{{Name: "b", Type: Float32}}},
		"used twice": {Key: "k", Fields: []Field{{Name: "x", Type: Bool}}},
	} {
		_, err := union.Union(other)
		wantError(t, other, err, problem)
	}
}

func TestTypesAreStoredByTheirNames(t *testing.T) {
	var described []string
	for each := Int8; each <= Timestamp; each++ {
		stored, err := json.Marshal(each)
		var back Type
		if err != nil || json.Unmarshal(stored, &back) != nil || back != each {
			t.Errorf("%s came back as %s", stored, back)
		}
		kind := slices.Index([]bool{each.Signed(), each.Unsigned(), each.Float(), !each.Numeric()}, true)
		described = append(described, fmt.Sprintf("%s:%c%d", each, "iuf-"[kind], each.Size()))
	}
	const want = "int8:i1 int16:i2 int32:i4 int64:i8 uint8:u1 uint16:u2 uint32:u4 uint64:u8 float32:f4 float64:f8 bool:-1 string:-0 timestamp:-8"
	if got := strings.Join(described, " "); got != want {
		t.Errorf("got %s", got)
	}
	_, err := ParseType("timestamp")
	wantError(t, Timestamp, err, "unknown type")
}

func TestWhichColumnsIdentifyASeries(t *testing.T) {
	counts := Topic{Class: Measurement, Schema: Schema{Key: "k", Labels: []string{"axis"}, Fields: []Field{{Name: CountsColumn}}, Counts: true}}
	pair := Topic{Class: Measurement, Schema: Schema{Key: "k", Fields: []Field{{Name: "slope"}, {Name: "b"}}}}
	ignoring := Topic{Class: Measurement, Schema: Schema{Key: "k", Fields: []Field{{Name: "b"}}}, Ignore: []string{UnitColumn}}
	for topic, want := range map[*Topic]string{&counts: "k axis shot_id unit slope", &pair: "k shot_id", &ignoring: "k shot_id"} {
		names := slices.DeleteFunc(strings.Fields("k axis shot_id unit slope counts b"), func(name string) bool { return !topic.Identifies(name) })
		if got := strings.Join(names, " "); got != want {
			t.Errorf("with the fields %v, got %q", topic.FieldNames(), got)
		}
	}
}
