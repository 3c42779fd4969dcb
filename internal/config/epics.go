package config

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/epicsfeed"
	"github.com/ingestd/ingestd/internal/ingest/item"
)

func (r *feedReader) readEPICS(n *node, known settings) ingest.FeedSpec {
	options := &epicsfeed.Spec{}
	items := &itemReader{feedReader: r, kind: "PV", mark: epicsfeed.SeverityColumn}
	var protocol, deadband string
	if given := n.child("protocol"); given != nil { // first, since it decides which variables of the environment count
		oneOf(&protocol, "ca", "pva")(given)
	}
	var err error
	options.PVAccess, known["protocol"] = protocol == "pva", later
	options.Network, err = epicsfeed.FromEnvironment(options.PVAccess)
	maps.Copy(known, settings{"topic": r.topic(&items.feedTopic), "addresses": each(&options.Addresses, text), "deadband": oneOf(&deadband, "archive", "monitor"), "pvs": later, "shots": later})
	if !n.check(err) || !n.read(known, unlessTiming(n, "pvs")...) {
		return options
	}
	options.Shots = r.readTiming(n, ValidatePV)
	options.MonitorDeadband = deadband == "monitor"
	if n.child("addresses") != nil {
		options.Broadcast, options.NameServers = false, nil
	}
	if len(options.Addresses)+len(options.NameServers) == 0 && !options.Broadcast {
		n.fail("there is nowhere to search: give addresses, or set EPICS_%s_ADDR_LIST", strings.ToUpper(cmp.Or(protocol, "ca")))
	}
	if options.Shots != nil && n.child("pvs") == nil {
		return options
	}
	items.readAll(n, "pvs", func(n *node) bool {
		var pv item.Item
		valid := items.readItem(n, &pv, settings{"pv": checked(&pv.Name, ValidatePV)}, "pv")
		options.PVs = append(options.PVs, pv)
		return valid
	})
	return options
}

// ValidatePV checks the name of one.
func ValidatePV(name string) error {
	const longestName = 500
	if name == "" || len(name) > longestName || strings.ContainsAny(name, " \x00") {
		return fmt.Errorf("the name of a PV has 1 to %d bytes, and no space", longestName)
	}
	return nil
}
