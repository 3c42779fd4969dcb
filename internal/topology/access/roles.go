// Package access is the one table that says who may do what, over HTTP and in Kafka. It does no I/O.
package access

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/topology"
)

// kinds is a set of kinds of topic. The kinds are the classes, except that shots and ingestd's own events are kinds of their own.
type kinds uint8

const (
	measurements kinds = 1 << iota
	state
	shots
	events
	proposals
	commands
	audit
	own

	data       = measurements | state | shots | events
	readable   = data | own
	everything = readable | proposals | commands | audit
)

var kindOfClass = map[topology.Class]kinds{
	topology.Measurement: measurements, topology.State: state, topology.Event: events,
	topology.Proposal: proposals, topology.Command: commands, topology.Audit: audit,
}

func kindOf(topic *topology.Topic) kinds {
	if topic.IsShots() {
		return shots
	} else if topic.OwnEvents() {
		return own
	}
	return kindOfClass[topic.Class]
}

// Action is something done to a topic, worded to stand before its name.
type Action string

// The actions. Writing is also announcing a shot, and submitting a command.
const (
	Read          Action = "read"
	Write         Action = "write to"
	DeleteKey     Action = "delete a key of"
	Flush         Action = "flush"
	ListLetters   Action = "list the dead letters of"
	ReplayLetters Action = "replay the dead letters of"

	// Resolve is settling what only a person can: accepting a loss, adopting a cluster or an archive, saying that a series is gone.
	Resolve Action = "resolve the faults of"

	// Correct is also undoing a correction, and making a version current.
	Correct Action = "correct"
	Retire  Action = "retire the files of"

	// Report is saying what became of a command.
	Report Action = "report on the commands of"

	writeLetters Action = "write the dead letters of"
)

type rights map[Action]kinds

// Role is a name in the table.
type Role string

// people act through the daemon, and in Kafka as far as it can tell one action from another.
var people = map[Role]rights{
	"sender":    {Write: data},
	"analyst":   {Read: readable},
	"proposer":  {Read: readable, Write: proposals},
	"approver":  {Read: readable | proposals, Write: commands | audit},
	"corrector": {Read: readable, Correct: everything},
	"operator": {
		Read: readable, Write: shots, Flush: data, ListLetters: readable, ReplayLetters: readable, DeleteKey: state, Resolve: readable,
		Correct: everything, Retire: everything,
	},
	"actuator": {Read: commands, Report: commands},
	"auditor":  {Read: everything, ListLetters: everything},
}

// daemons act in Kafka only. Each reads what it writes, to learn after a fault what arrived.
var daemons = map[Role]rights{
	"daemon.ingest": {Read: readable | proposals, Write: readable | proposals, ListLetters: readable | proposals, writeLetters: readable | proposals},
	"daemon.tier":   {Read: measurements | state | shots | own, Write: own, ListLetters: readable | proposals, writeLetters: measurements | state | shots},
	"daemon.serve":  {Read: everything, ListLetters: everything},
	"daemon.gate":   {Read: proposals | commands | audit, Write: commands | audit},
}

// ParseRole returns the role of that name.
func ParseRole(name string) (Role, error) {
	if role := Role(name); people[role] != nil || daemons[role] != nil {
		return role, nil
	}
	var names []string
	for _, role := range slices.Concat(slices.Sorted(maps.Keys(people)), slices.Sorted(maps.Keys(daemons))) {
		names = append(names, string(role))
	}
	return "", fmt.Errorf("unknown role %q%s", name, suggest.Hint(name, names))
}
