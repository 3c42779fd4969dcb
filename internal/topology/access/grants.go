package access

import (
	"slices"

	"github.com/ingestd/ingestd/internal/topology"
)

// Operations in Kafka, by its own names.
const (
	ReadOperation            = "READ"
	WriteOperation           = "WRITE"
	DescribeOperation        = "DESCRIBE"
	DescribeConfigsOperation = "DESCRIBE_CONFIGS"
)

// Grant allows a user one operation on a topic, or on consumer groups.
type Grant struct {
	User, Operation, Resource string
	Group, Prefixed           bool
}

// Grants returns the table as Kafka's ACLs. An ACL's only wildcard is a prefix, so each grant names one topic.
func (t *Table) Grants(topics *topology.Topology) (grants []Grant) {
	for _, p := range t.principals {
		consumes := false
		for _, topic := range topics.Topics() {
			for _, operation := range p.operations(topics, topic) {
				for _, stored := range topic.WithFormer() {
					grants = append(grants, Grant{User: p.Name, Operation: operation, Resource: stored.Name})
				}
				consumes = consumes || operation == ReadOperation
				if operation == WriteOperation && topic.Class == topology.Command {
					grants = append(grants, GateGrant(p.Name, topic.Name))
				}
			}
		}
		if consumes {
			grants = append(grants, GroupGrants(p.Name)...)
		}
	}
	return grants
}

// GateGroup is the consumer group in which the gates of one name settle which of them is in charge of a command topic.
func GateGroup(topic, gate string) string { return topic + ".gate." + gate }

// GateGrant lets a user join those of a topic.
func GateGrant(user, topic string) Grant {
	return Grant{User: user, Operation: ReadOperation, Resource: GateGroup(topic, ""), Group: true, Prefixed: true}
}

// GroupGrants gives a reader groups of its own, since any member of a group can move the others' offsets.
func GroupGrants(user string) []Grant {
	return []Grant{
		{User: user, Operation: ReadOperation, Resource: user, Group: true},
		{User: user, Operation: ReadOperation, Resource: user + ".", Group: true, Prefixed: true},
	}
}

func (p *Principal) operations(topics *topology.Topology, topic *topology.Topic) (operations []string) {
	asDaemon := p.asDaemon(topics)
	if p.may(people, Read, topic) || asDaemon.may(daemons, Read, topic) {
		operations = append(operations, ReadOperation)
	}
	// Only a daemon can sign a record, so proposers and approvers go through one.
	if p.may(people, Write, topic) && !topology.SignedName(topic.Name) || asDaemon.may(daemons, Write, topic) {
		operations = append(operations, WriteOperation)
	}
	if slices.ContainsFunc(p.Roles, func(role Role) bool { return daemons[role] != nil }) {
		operations = append(operations, DescribeOperation, DescribeConfigsOperation) // to see that a topic has its policy
	}
	return operations
}

// asDaemon widens the principal's topics by what a daemon cannot work without: their machines' shots, its own events, and unrouted letters.
func (p *Principal) asDaemon(topics *topology.Topology) *Principal {
	widened := &Principal{Roles: p.Roles, Topics: slices.Clone(p.Topics), unrouted: true}
	for _, topic := range topics.Topics() {
		if len(p.Topics) > 0 && topic.Machine() != "" && p.selects(topic) {
			widened.Topics = append(widened.Topics, topology.Pattern(topology.ShotsName(topic.Machine())))
		} else if len(p.Topics) > 0 && topic.OwnEvents() {
			widened.Topics = append(widened.Topics, topology.Pattern(topic.Name))
		}
	}
	return widened
}
