package topology

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var (
	civitas = &Conventions{Prefix: "de.civitascore", Deprecated: []string{"ccc"}}
	listing = &Conventions{Prefix: "org.example", PastTense: []string{"online"}, Domains: map[string][]string{"data": {"sensor"}, "idm": nil}}
)

func TestNamesThatPass(t *testing.T) {
	for naming, names := range map[string]string{
		SubjectNaming: "events.user.registered events.realtime.xp_earned events.user.registered.email_sent events.mail.sent events.key.reset " +
			"events.link.lost events.valve.shut events.pump.timed_out events.mail.resent events.disk.freed events.user.loggedIn events.feed.lost",
		ReverseDomainNaming: "de.civitascore.api.route.deleted de.civitascore.idm.user.password.reset",
		VersionedNaming:     "order.created.v1 Account.Root.Created.v1 a.b.c.d.v12 order.create.v1beta1",
	} {
		for name := range strings.FieldsSeq(names) {
			if err := civitas.Check(naming, name); err != nil {
				t.Error(err)
			}
		}
	}
	if err := listing.Check(ReverseDomainNaming, "org.example.data.sensor.online"); err != nil {
		t.Error(err)
	}
}

func TestAnErrorGivesTheRuleAndAName(t *testing.T) {
	past := func(what, word string) string {
		return fmt.Sprintf("the %s %q must be in the past tense (if it is, list it under events.past_tense)", what, word)
	}
	for _, c := range []struct {
		site                      *Conventions
		naming, name, rule, offer string
	}{
		{civitas, SubjectNaming, "events.user.update", past("action", "update"), "events.user.updated"},
		{civitas, SubjectNaming, "user.registered", `it must start with "events"`, "events.user.registered"},
		{civitas, SubjectNaming, "events.user.registered.email.sent", "it has 5 segments, and may have four at most", "events.user.registered.email_sent"},
		{civitas, SubjectNaming, "events.gas.feed", past("action", "feed"), "events.gas.fed"},
		{civitas, SubjectNaming, "events.coil.limit_exceed", past("action", "limit_exceed"), "events.coil.limit_exceeded"},
		{civitas, SubjectNaming, "events.pump.stop", past("action", "stop"), "events.pump.stopped"},
		{civitas, ReverseDomainNaming, "de.civitascore.idm.user.create", past("event", "create"), "de.civitascore.idm.user.created"},
		{
			civitas, ReverseDomainNaming, "ccc.t1.idm.user.created",
			`the prefix "ccc" is deprecated, and "t1" is a tenant, which belongs in the event and not in its name`, "de.civitascore.idm.user.created",
		},
		{civitas, ReverseDomainNaming, "de.civitascore.idm.User.created", "it must be in lower case", "de.civitascore.idm.user.created"},
		{civitas, ReverseDomainNaming, "de.civitascore.api.data-set.deleted", `the entity "data-set" may have no separator inside`, "de.civitascore.api.dataset.deleted"},
		{civitas, ReverseDomainNaming, "com.acme.idm.user.created", `it must start with "de.civitascore", which is events.prefix`, "de.civitascore.idm.user.created"},
		{listing, ReverseDomainNaming, "org.example.acme.idm.user.created", `"acme" is a tenant, which belongs in the event and not in its name`, "org.example.idm.user.created"},
		{listing, ReverseDomainNaming, "org.example.data.censor.lost", `"censor" is not among the entities of data under events.domains`, "org.example.data.sensor.lost"},
		{listing, SubjectNaming, "events.date.lost", `"date" is not among the domains under events.domains`, "events.data.lost"},
		{civitas, VersionedNaming, "order.created", "it must end in a version such as v1", "order.created.v1"},
		{civitas, VersionedNaming, "created.v1", "it needs two or more segments before the version", "device.created.v1"},
	} {
		want := fmt.Sprintf("%q breaks the %s convention: %s; did you mean %q?", c.name, c.naming, c.rule, c.offer)
		if err := c.site.Check(c.naming, c.name); fmt.Sprint(err) != want {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestEveryOfferPasses(t *testing.T) {
	known := rapid.SampledFrom(strings.Fields("events event de civitascore org example ccc t1 idm data sensor v1 V2 feed send see go_out doing"))
	segment := rapid.OneOf(known, rapid.StringMatching(`[a-zA-Z0-9_-]{1,6}`), rapid.StringMatching(`[rdegins]{1,7}`))
	rapid.Check(t, func(t *rapid.T) {
		site := rapid.SampledFrom([]*Conventions{civitas, listing}).Draw(t, "site")
		naming := rapid.SampledFrom([]string{SubjectNaming, ReverseDomainNaming, VersionedNaming}).Draw(t, "naming")
		offer, _ := site.offer(naming, strings.Join(rapid.SliceOfN(segment, 1, 7).Draw(t, "segments"), "."))
		if err := site.Check(naming, offer); err != nil {
			t.Fatal(err)
		}
	})
}

func TestCleaningTwiceChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.String().Draw(t, "name")
		once := Clean(name)
		if Clean(once) != once || !regexp.MustCompile(`\A[\w.-]*\z`).MatchString(once) || strings.Count(once, ".") != strings.Count(name, ".") {
			t.Fatalf("%q became %q", name, once)
		}
	})
}

func TestOwnEventsKeepTheirConvention(t *testing.T) {
	own := New()
	if err := own.AddOwnEvents(civitas.Prefix); err != nil {
		t.Fatal(err)
	}
	for _, topic := range own.Select("de.>") {
		if err := civitas.Check(ReverseDomainNaming, topic.Name); err != nil {
			t.Error(err)
		}
	}
}

func TestANamesFormPicksItsConvention(t *testing.T) {
	conventions := &Conventions{Prefix: "org.lab", Deprecated: []string{"ccc"}}
	for _, c := range []struct {
		naming, name string
		passes       bool
	}{
		{"", "events.user.update", false}, {"", "events.user.updated", true}, {NoNaming, "events.user.update", true},
		{"", "org.lab.t1.idm.user.created", false}, {"", "org.lab.idm.user.created", true},
		{"", "order.v1", false}, {"", "order.created.v1", true}, {"", "door.open", true},
		{"", "ccc.idm.user.created", false}, {NoNaming, "ccc.idm.user.created", false}, {VersionedNaming, "CCC.user.created.v1", false},
	} {
		if err := conventions.Check(c.naming, c.name); (err == nil) != c.passes {
			t.Errorf("%s with the naming %q: %v", c.name, c.naming, err)
		}
	}
}
