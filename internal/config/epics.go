package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/epicsfeed"
	"github.com/ingestd/ingestd/internal/topology"
)

func (r *feedReader) readEPICS(n *node, known settings) ingest.FeedSpec {
	options := &epicsfeed.Spec{}
	var topic *topology.Topic
	var err error
	options.Network, err = epicsfeed.FromEnvironment()
	var deadband string
	maps.Copy(known, settings{"topic": r.topic(&topic), "addresses": each(&options.Addresses, text), "deadband": oneOf(&deadband, "archive", "monitor"), "pvs": later})
	if !n.check(err) || !n.read(known, "pvs") {
		return options
	}
	options.MonitorDeadband = deadband == "monitor"
	if n.child("addresses") != nil {
		options.Broadcast, options.NameServers = false, nil
	}
	if len(options.Addresses)+len(options.NameServers) == 0 && !options.Broadcast {
		n.fail("there is nowhere to search: give addresses, or set EPICS_CA_ADDR_LIST")
	} else if len(n.child("pvs").items()) == 0 {
		n.at("pvs").fail("name at least one PV")
	}
	lines := map[string]int{}
	for _, item := range n.child("pvs").items() {
		pv, valid := r.readPV(item, topic)
		if !valid {
			return options // the others would mostly say the same
		}
		for _, identity := range []string{pv.Name, ingest.ChannelName(pv.Topic, &block.Series{Key: pv.Key, Labels: pv.Labels}) + pv.Field.Name} {
			if line, repeated := lines[identity]; repeated {
				item.fail("the PV on line %d has the same name, or the same key, labels and field", line)
				return options
			}
			lines[identity] = item.line
		}
		options.PVs = append(options.PVs, pv)
	}
	return options
}

func (r *feedReader) readPV(n *node, topic *topology.Topic) (pv epicsfeed.PV, valid bool) {
	const longestName = 500
	before, field := len(n.document.problems), ""
	name := checked(&pv.Name, func(name string) error {
		if name == "" || len(name) > longestName || strings.ContainsAny(name, " \x00") {
			return fmt.Errorf("the name of a PV has 1 to %d bytes, and no space", longestName)
		}
		return nil
	})
	if n.kind == scalar {
		name(n)
	} else {
		n.read(settings{"pv": name, "topic": r.topic(&topic), "key": text(&pv.Key), "labels": later, "field": text(&field)}, "pv")
	}
	if topic == nil || !topic.Fed() {
		if len(r.broken) == 0 && len(n.document.problems) == before {
			n.fail("give a topic of measurements or state, here or on the feed")
		}
		return pv, false
	}
	pv.Topic, pv.Labels = topic, readLabels(n, topic)
	if !topic.ShotKeyed() {
		pv.Key = cmp.Or(pv.Key, pv.Name)
	}
	fields := slices.DeleteFunc(topic.FieldNames(), func(name string) bool { return name == epicsfeed.SeverityColumn })
	if field == "" && len(fields) == 1 {
		field = fields[0]
	}
	field = cmp.Or(field, topology.ValueColumn)
	if slices.Contains(fields, field) {
		pv.Field = &topic.Fields[topic.FieldIndex(field)]
	} else {
		n.at("field").fail("%s has no field %q%s", topic.Name, field, suggest.Hint(field, fields))
	}
	return pv, len(n.document.problems) == before
}
