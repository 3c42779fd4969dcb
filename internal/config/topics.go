package config

import (
	"os"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/topology"
)

// readTopics marks the topics that have problems in broken, so that feeds do not complain of them again.
func readTopics(n *node, linger time.Duration, site *topology.Conventions, broken map[string]bool) *topology.Topology {
	declared := topology.New()
	if len(n.entries()) == 0 && n.kind != list && n.kind != scalar {
		n.fail("declare at least one topic")
	}
	for _, entry := range n.children {
		before := len(n.document.problems)
		topic := readTopic(entry, linger, site)
		if len(n.document.problems) > before || n.kind != mapping || !entry.check(declared.Add(topic)) {
			broken[entry.name] = true
		}
	}
	if err := declared.AddOwnEvents(site.Prefix); err != nil {
		n.fail("a topic has the name of one of ingestd's own events, which need no declaring: %v", err)
	}
	return declared
}

// classOnly gives the classes of the keys that not every topic may have.
var classOnly = map[string][]topology.Class{
	"key":              {topology.Measurement, topology.State, topology.Proposal, topology.Command, topology.Audit},
	"fields":           {topology.Measurement, topology.State},
	"aliases":          {topology.Measurement, topology.State},
	"ignore":           {topology.Measurement, topology.State},
	"tier_after":       {topology.Measurement, topology.State},
	"tier_at_shot_end": {topology.Measurement, topology.State},
	"labels":           {topology.Measurement},
	"counts":           {topology.Measurement},
	"linger":           {topology.Measurement},
	"retention":        {topology.Measurement, topology.Proposal, topology.Event},
	"naming":           {topology.Event},
	"schema":           {topology.Proposal, topology.Command, topology.Event},
}

func readTopic(n *node, linger time.Duration, site *topology.Conventions) *topology.Topic {
	var class topology.Class
	if given := n.child("class"); given != nil {
		parsed(&class, topology.ParseClass)(given)
	}
	t := class.Defaults(n.name)
	if class == topology.Measurement {
		t.Linger = linger
	} else if cleaned := topology.Clean(t.Name); class == topology.Event && cleaned != t.Name {
		t.Name, t.Original = cleaned, t.Name
	}
	before, atShotEnd := len(n.document.problems), true
	n.read(settings{
		"tier_at_shot_end": truth(&atShotEnd),
		"class":            later,
		"key":              text(&t.Key),
		"labels":           each(&t.Labels, text),
		"aliases":          each(&t.Aliases, text),
		"ignore":           each(&t.Ignore, text),
		"fields":           func(n *node) { readFields(n, t) },
		"counts":           func(n *node) { t.Fields, t.Counts = []topology.Field{readField(n, topology.CountsColumn)}, true },
		"partitions":       integer(&t.Partitions, 1, 4096),
		"retention":        duration(&t.Retention, time.Second),
		"tier_after":       duration(&t.TierAfter, time.Millisecond),
		"linger":           duration(&t.Linger, 0),
		"naming":           oneOf(&t.Naming, topology.SubjectNaming, topology.ReverseDomainNaming, topology.VersionedNaming, topology.NoNaming),
		"schema":           bodySchema(&t.Body),
	}, "class")
	if t.IgnoresShotEnds = !atShotEnd; class == "" {
		return t
	}
	if n.check(topology.ValidateName(t.Name, class)) && class == topology.Event {
		n.check(site.Check(t.Naming, t.Name))
	}
	for _, entry := range n.children {
		if classes, limited := classOnly[entry.name]; limited && !slices.Contains(classes, class) {
			entry.fail("a topic of the class %s has no %s; it is for %v", class, entry.name, classes)
		}
	}
	if len(n.document.problems) == before {
		checkPolicy(n, t)
		checkColumns(n, t)
	}
	return t
}

// bodySchema reads the name of a file that has a JSON Schema.
func bodySchema(into **topology.BodySchema) setter {
	return func(n *node) {
		var file string
		if path(&file)(n); n.kind != scalar {
			return
		}
		text, err := os.ReadFile(file)
		if err == nil {
			*into, err = topology.CompileBodySchema(text)
		}
		n.check(err)
	}
}

func readFields(n *node, t *topology.Topic) {
	for _, entry := range n.entries() {
		t.Fields = append(t.Fields, readField(entry, entry.name))
	}
}

func readField(n *node, name string) topology.Field {
	field, before := topology.Field{Name: name}, len(n.document.problems)
	n.read(settings{
		"type":  parsed(&field.Type, topology.ParseType),
		"unit":  text(&field.Unit),
		"shape": each(&field.Shape, func(into *int) setter { return integer(into, topology.AnyLength, topology.MaxSampleBytes) }),
		"axes":  each(&field.Axes, text),
	}, "type")
	if len(n.document.problems) == before {
		n.at("shape").check(field.Validate())
		n.at("axes").check(field.ValidateAxes())
	}
	return field
}

func checkPolicy(n *node, t *topology.Topic) {
	if t.Class.Permanent() && t.Partitions != 1 {
		n.at("partitions").fail("a topic of the class %s has one partition, so that its records have one order", t.Class)
	}
	if t.Class != topology.Measurement {
		return
	}
	if n.child("tier_after") == nil {
		t.TierAfter = min(t.TierAfter, t.Retention/4)
	}
	if latest := t.Retention / 5 * 4; t.TierAfter > latest {
		n.at("tier_after").fail("%s leaves no margin inside the retention of %s, and samples could expire before they are tiered: keep it to %s at most",
			topology.FormatDuration(t.TierAfter), topology.FormatDuration(t.Retention), topology.FormatDuration(latest))
	}
}

func checkColumns(n *node, t *topology.Topic) {
	switch {
	case t.Key == "" && t.Class != topology.Event:
		n.fail("key is missing")
	case !t.Class.HasSamples():
	case n.child("fields") != nil && n.child("counts") != nil:
		n.at("counts").fail("a topic has fields or counts, not both")
	case len(t.Fields) == 0:
		n.fail("fields is missing")
	default:
		n.check(t.Validate())
		if size := t.FixedArrays(); t.Class == topology.State && size > topology.OrdinarySampleBytes {
			n.fail("one update takes %d bytes, and state has a limit of 768 KiB: make it a measurement", size)
		}
	}
	for _, name := range t.Ignore {
		if name == t.Key || slices.Contains(t.Labels, name) || t.FieldIndex(name) >= 0 {
			n.at("ignore").fail("%q is declared, and so cannot be ignored", name)
		}
	}
}
