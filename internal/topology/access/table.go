package access

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/topology"
)

// Principal is a user of the HTTP API, of Kafka, or of both.
type Principal struct {
	Name  string
	Roles []Role
	// Topics, unless empty, narrows the roles.
	Topics []topology.Pattern
	// unrouted gives the principal access to the unrouted letters although Topics narrows its roles.
	unrouted bool
}

// Anyone is the caller of a daemon that has no principals, who may do everything.
var Anyone = &Principal{Name: "anonymous"}

// May reports whether the daemon does an action for the principal. Reading a
// dead-letter topic is listing its parent's letters, and nil is the parent of the unrouted ones.
func (p *Principal) May(action Action, topic *topology.Topic) bool {
	return p == Anyone || p.may(people, action, topic)
}

// MayEver reports whether the principal may do an action to some topic of a topology.
func (p *Principal) MayEver(action Action, topics *topology.Topology, classes ...topology.Class) bool {
	return p == Anyone || slices.ContainsFunc(topics.Topics(), func(topic *topology.Topic) bool {
		return !topic.Derived && slices.Contains(classes, topic.Class) && p.May(action, topic)
	})
}

func (p *Principal) may(table map[Role]rights, action Action, topic *topology.Topic) bool {
	if topic != nil && topic.Class == topology.DeadLetter {
		asLetters, known := map[Action]Action{Read: ListLetters, Write: writeLetters}[action]
		return known && p.may(table, asLetters, topic.Parent)
	}
	// Unrouted letters are samples and events that could be for any topic.
	kind, selected := events, len(p.Topics) == 0 || p.unrouted
	if topic != nil {
		kind, selected = kindOf(topic), p.selects(topic)
	}
	return selected && slices.ContainsFunc(p.Roles, func(role Role) bool { return table[role][action]&kind != 0 })
}

func (p *Principal) selects(topic *topology.Topic) bool {
	return len(p.Topics) == 0 || slices.ContainsFunc(p.Topics, func(pattern topology.Pattern) bool { return pattern.Selects(topic) })
}

// Table is all principals. A nil table is that of a daemon open to anyone.
type Table struct {
	principals []*Principal
	// Tokens are looked up by their hash, so that the time that a lookup takes reveals nothing about a token.
	byToken map[[sha256.Size]byte]*Principal
}

// Add adds a principal. Without a token, it exists only in Kafka.
func (t *Table) Add(p *Principal, token string) error {
	if p.Name == "*" {
		return fmt.Errorf("%s would stand for every user of Kafka", p.Name)
	}
	for _, other := range t.principals {
		if strings.HasPrefix(p.Name, other.Name+".") || strings.HasPrefix(other.Name, p.Name+".") {
			return fmt.Errorf("it would share consumer groups with %s: no principal's name may start with another's name and a dot", other.Name)
		}
	}
	hash := sha256.Sum256([]byte(token))
	if other := t.byToken[hash]; other != nil {
		return fmt.Errorf("it has the same token as %s", other.Name)
	}
	if t.byToken == nil {
		t.byToken = map[[sha256.Size]byte]*Principal{}
	}
	t.principals = append(t.principals, p)
	if token != "" {
		t.byToken[hash] = p
	}
	return nil
}

// Has reports whether a principal has that name.
func (t *Table) Has(name string) bool { return t.Named(name) != nil }

// Named returns the principal of that name, or nil.
func (t *Table) Named(name string) *Principal {
	if t == nil {
		return Anyone
	}
	if at := slices.IndexFunc(t.principals, func(p *Principal) bool { return p.Name == name }); at >= 0 {
		return t.principals[at]
	}
	return nil
}

// Identify returns the principal that has a token, or nil.
func (t *Table) Identify(token string) *Principal {
	if t == nil {
		return Anyone
	}
	return t.byToken[sha256.Sum256([]byte(token))]
}
