package access

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/topology"
)

// kindNames has one topic of each kind, with the word for it in the tables below.
var kindNames = [][2]string{
	{"measurement", "m.d.counts"}, {"state", "m.d.valves"}, {"shots", "m.shots"}, {"event", "events.plant.tripped"},
	{"proposal", "m.proposals"}, {"command", "m.commands"}, {"audit", "m.audit"}, {"own", "local.ingestd.daq.shot.ended"},
}

const (
	allData   = "measurement state shots event"
	allOpen   = allData + " own"
	allTopics = allData + " proposal command audit own"
)

func site(t *testing.T) *topology.Topology {
	topics := topology.New()
	renamed := topology.Measurement.Defaults("m.d.counts")
	renamed.Aliases = []string{"m.d.old"}
	for _, topic := range []*topology.Topic{
		renamed, topology.State.Defaults("m.d.valves"), topology.Event.Defaults("events.plant.tripped"),
		topology.Proposal.Defaults("m.proposals"), topology.Command.Defaults("m.commands"), topology.Audit.Defaults("m.audit"),
		topology.Measurement.Defaults("other.d.counts"),
	} {
		testenv.Must(t, topics.Add(topic))
	}
	testenv.Must(t, topics.AddOwnEvents(topology.DefaultPrefix))
	return topics
}

// kindsWhere returns the words for the kinds of topic whose names pass a test.
func kindsWhere(passes func(name string) bool) string {
	var words []string
	for _, kind := range kindNames {
		if passes(kind[1]) {
			words = append(words, kind[0])
		}
	}
	return strings.Join(words, " ")
}

func TestWhatEachRoleMayDoThroughTheDaemon(t *testing.T) {
	topics := site(t)
	want := map[Role]map[Action]string{
		"sender":    {Write: allData},
		"analyst":   {Read: allOpen},
		"proposer":  {Read: allOpen, Write: "proposal"},
		"approver":  {Read: allData + " proposal own", Write: "command audit"},
		"corrector": {Read: allOpen, Correct: allTopics},
		"operator": {
			Read: allOpen, Write: "shots", Flush: allData, ListLetters: allOpen, ReplayLetters: allOpen, DeleteKey: "state", Resolve: allOpen,
			Correct: allTopics, Retire: allTopics,
		},
		"actuator": {Read: "command"},
		"auditor":  {Read: allTopics, ListLetters: allTopics},
		// A daemon's roles count only in Kafka.
		"daemon.ingest": {}, "daemon.tier": {}, "daemon.serve": {}, "daemon.gate": {},
	}
	if len(want) != len(people)+len(daemons) {
		t.Error("a role is missing from this test")
	}
	for role, rights := range want {
		p := &Principal{Roles: []Role{role}}
		for _, action := range []Action{Read, Write, DeleteKey, Flush, ListLetters, ReplayLetters, Resolve, Correct, Retire} {
			if got := kindsWhere(func(name string) bool { return p.May(action, topics.Lookup(name)) }); got != rights[action] {
				t.Errorf("%s may %s %q, want %q", role, action, got, rights[action])
			}
		}
		for action, want := range map[Action]string{Read: rights[ListLetters], Write: "", Flush: ""} {
			if got := kindsWhere(func(name string) bool { return p.May(action, topics.Lookup("dlq."+name)) }); got != want {
				t.Errorf("%s may %s the dead-letter topics of %q, want %q", role, action, got, want)
			}
		}
	}
}

func grantsOf(t *testing.T, p *Principal) []Grant {
	table := &Table{}
	testenv.Must(t, table.Add(p, ""))
	return table.Grants(site(t))
}

func TestWhatEachRoleMayDoInKafka(t *testing.T) {
	const ingested = allData + " proposal own"
	// Each role reads topics, writes topics, reads dead letters and writes dead letters.
	for role, want := range map[Role][4]string{
		"sender":        {"", allData, "", ""},
		"analyst":       {allOpen, "", "", ""},
		"proposer":      {allOpen, "", "", ""},
		"approver":      {ingested, "", "", ""},
		"operator":      {allOpen, "shots", allOpen, ""},
		"actuator":      {"command", "", "", ""},
		"auditor":       {allTopics, "", allTopics, ""},
		"daemon.ingest": {ingested, ingested, ingested, ingested},
		"daemon.tier":   {"measurement state shots own", "own", ingested, "measurement state shots"},
		"daemon.serve":  {allTopics, "", allTopics, ""},
		"daemon.gate":   {"proposal command audit", "command audit", "", ""},
	} {
		grants := grantsOf(t, &Principal{Name: "u", Roles: []Role{role}})
		has := func(operation, resource string) bool {
			return slices.Contains(grants, Grant{User: "u", Operation: operation, Resource: resource})
		}
		granted := func(operation, prefix string) string {
			return kindsWhere(func(name string) bool { return has(operation, prefix+name) })
		}
		got := [4]string{granted(ReadOperation, ""), granted(WriteOperation, ""), granted(ReadOperation, "dlq."), granted(WriteOperation, "dlq.")}
		if got != want {
			t.Errorf("%s has\n%q, want\n%q", role, got, want)
		}
		if has(ReadOperation, "m.d.old") != has(ReadOperation, "m.d.counts") {
			t.Errorf("%s does not read a topic under its former name as it does under its own", role)
		}
		if has(DescribeConfigsOperation, "m.commands") != strings.HasPrefix(string(role), "daemon.") {
			t.Errorf("%s: only daemons may see a topic's settings", role)
		}
		if slices.Contains(grants, Grant{User: "u", Operation: ReadOperation, Resource: "u.", Group: true, Prefixed: true}) != (want[0] != "") {
			t.Errorf("%s: exactly the readers get consumer groups", role)
		}
	}
}

func TestTopicsNarrowAPrincipalsRoles(t *testing.T) {
	topics := site(t)
	narrow := &Principal{Roles: []Role{"sender", "operator"}, Topics: []topology.Pattern{"m.d.*"}}
	for name, want := range map[string]bool{
		"m.d.counts": true, "dlq.m.d.counts": true, "other.d.counts": false, "dlq.other.d.counts": false, "m.shots": false, topology.Unrouted: false,
	} {
		if narrow.May(Read, topics.Lookup(name)) != want {
			t.Errorf("the right to read %s is %t", name, !want)
		}
	}
	if wide := (&Principal{Roles: []Role{"operator"}}); !wide.May(ReplayLetters, nil) || narrow.May(ReplayLetters, nil) {
		t.Error("the unrouted letters are for operators who are not narrowed")
	}
	if !narrow.MayEver(Write, topics, topology.State) || narrow.MayEver(Write, topics, topology.Event, topology.Command) {
		t.Error("a sender who is narrowed to m.d.* writes state, and neither events nor commands")
	}
	if (&Principal{Roles: []Role{"operator"}}).MayEver(Write, topics, topology.State) {
		t.Error("announcing shots counts as writing state")
	}
}

func TestANarrowedDaemonKeepsWhatItCannotWorkWithout(t *testing.T) {
	grants := grantsOf(t, &Principal{Name: "u", Roles: []Role{"daemon.ingest"}, Topics: []topology.Pattern{"m.d.counts"}})
	for name, want := range map[string]bool{
		"m.d.counts": true, "m.shots": true, topology.Unrouted: true, "local.ingestd.daq.feed.lost": true,
		"m.d.valves": false, "other.shots": false, "events.plant.tripped": false,
	} {
		if slices.Contains(grants, Grant{User: "u", Operation: WriteOperation, Resource: name}) != want {
			t.Errorf("the right to write %s is %t", name, !want)
		}
	}
}

func TestATokenIdentifiesOnlyItsPrincipal(t *testing.T) {
	table, ann, kafkaOnly := &Table{}, &Principal{Name: "ann"}, &Principal{Name: "daq.one"}
	testenv.Must(t, errors.Join(table.Add(ann, "secret"), table.Add(kafkaOnly, ""), table.Add(&Principal{Name: "anna"}, "")))
	for token, want := range map[string]*Principal{"secret": ann, "": nil, "Secret": nil, "ann": nil} {
		if got := table.Identify(token); got != want {
			t.Errorf("the token %q identifies %v", token, got)
		}
	}
	for _, c := range [][3]string{{"*", "", "every user"}, {"bob", "secret", "same token as ann"}, {"ann.x", "", "groups with ann"}, {"daq", "", "groups with daq.one"}} {
		if err := table.Add(&Principal{Name: c[0]}, c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || table.Has(c[0]) {
			t.Errorf("adding %s gave %v", c[0], err)
		}
	}
	if table.Named("daq.one") != kafkaOnly {
		t.Error("a principal without a token is not found by its name")
	}
}

func TestOnlyADaemonWithoutPrincipalsIsOpenToAnyone(t *testing.T) {
	var open *Table
	commands := site(t).Lookup("m.commands")
	if !open.Identify("").May(Write, commands) || open.Named("ann") != Anyone {
		t.Error("a daemon without principals refuses a caller")
	}
	if (&Principal{Name: Anyone.Name}).May(Write, commands) {
		t.Error("a principal gets every right by taking the name of the anonymous caller")
	}
}

func TestAMisspeltRoleIsRefused(t *testing.T) {
	if role, err := ParseRole("daemon.tier"); role != "daemon.tier" || err != nil {
		t.Errorf("got %q and %v", role, err)
	}
	if _, err := ParseRole("operater"); err == nil || !strings.Contains(err.Error(), `did you mean "operator"`) {
		t.Errorf("got %v", err)
	}
}
