package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

// crossCheck holds a machine's commands against its audit records. Only signed records of either count.
type crossCheck struct {
	// commands has the offset of each, and latest each token's last command.
	commands map[Ref]int64
	latest   map[string]Signed
	// audited has the commands that have an intent.
	audited  map[Ref]bool
	problems []string
}

// checkAcross returns where a machine's command and audit topics disagree. A gate may be running: an intent is in
// Kafka before its command, and a command before the record that calls it issued, so the ends are taken in that order.
func checkAcross(ctx context.Context, cluster *kafka.Cluster, trusted Trusted, topic string) ([]string, error) {
	commandsName, auditName := topology.CommandsName(topic), topology.AuditName(topic)
	var lists [3][]kafka.Partition
	for i, name := range []string{auditName, commandsName, auditName} {
		var err error
		if lists[i], err = cluster.Partitions(ctx, name); err != nil && !errors.Is(err, kafka.ErrNoTopic) {
			return nil, fmt.Errorf("%s, which it is checked against: %w", name, err)
		}
	}
	settled, commands, audit := lists[0], lists[1], lists[2]
	c := &crossCheck{commands: map[Ref]int64{}, latest: map[string]Signed{}, audited: map[Ref]bool{}}
	err := cluster.ScanAll(ctx, commands, func(r *kgo.Record) error {
		if s, err := trusted.Check(commandsName, r); err == nil {
			c.addCommand(s, r.Offset)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = cluster.ScanAll(ctx, audit, func(r *kgo.Record) error {
		if d, ofGate := ReadDecision(r); ofGate && d.Command != nil {
			if _, err := trusted.Check(auditName, r); err == nil {
				c.addDecision(&d, r.Offset, int(r.Partition) < len(settled) && r.Offset < settled[r.Partition].End)
			}
		}
		return nil
	})
	return c.finish(), err
}

func (c *crossCheck) problem(format string, args ...any) {
	c.problems = append(c.problems, fmt.Sprintf(format, args...))
}

func (c *crossCheck) addCommand(s Signed, offset int64) {
	if _, repeated := c.commands[s.Ref]; repeated {
		return
	}
	// An id may come again in another token, once the first has expired.
	if before, used := c.latest[s.ID]; used && s.sent/1e9 < before.Expiry {
		c.problem("issued twice: the commands at offsets %d and %d both have the jti %.256q", c.commands[before.Ref], offset, s.ID)
	}
	c.commands[s.Ref], c.latest[s.ID] = offset, s
}

// addDecision takes an audit record. Settled says that any command before it was in Kafka when that was read.
func (c *crossCheck) addDecision(d *Decision, offset int64, settled bool) {
	switch at, there := c.commands[*d.Command]; {
	case d.Kind == Intended:
		c.audited[*d.Command] = true
	case d.Kind == Issued && !there && settled:
		c.problem("removed: the audit record at offset %d says that %s was issued, and the command topic lacks that", offset, d.Command)
	case d.Kind == NotSent && there:
		c.problem("inserted: the audit record at offset %d says that the command at offset %d was not sent", offset, at)
	}
}

func (c *crossCheck) finish() []string {
	for _, ref := range slices.SortedFunc(maps.Keys(c.commands), func(a, b Ref) int { return cmp.Compare(c.commands[a], c.commands[b]) }) {
		if !c.audited[ref] {
			c.problem("unaudited: the command at offset %d, which is %s, has no intent in the audit topic", c.commands[ref], ref)
		}
	}
	return c.problems
}
