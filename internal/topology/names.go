package topology

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	deadLetterPrefix = "dlq."
	shotsSuffix      = ".shots"
	// Kafka allows 249 characters, and a topic's dead-letter topic needs a name too.
	maxNameLength = 249 - len(deadLetterPrefix)
)

// Unrouted is the dead-letter topic for input that belongs to no topic.
const Unrouted = deadLetterPrefix + "unrouted"

var segmentPattern = regexp.MustCompile(`^[a-zA-Z0-9_-]+$`)

// perMachine gives the fixed second segment of the classes that have one topic a machine.
var perMachine = map[Class]string{Proposal: "proposals", Command: "commands", Audit: "audit"}

// DeadLetterName returns the name of a topic's dead-letter topic, or Unrouted for "".
func DeadLetterName(topic string) string {
	if topic == "" {
		return Unrouted
	}
	return deadLetterPrefix + topic
}

// DeadLetterParent undoes DeadLetterName, and reports whether name is a dead-letter topic's.
func DeadLetterParent(name string) (topic string, ok bool) {
	if name == Unrouted {
		return "", true
	}
	return strings.CutPrefix(name, deadLetterPrefix)
}

// ShotsName returns the name of the state topic that holds a machine's shots.
func ShotsName(machine string) string { return machine + shotsSuffix }

// siblingName returns the name of the one topic of a class that another topic's machine has.
func siblingName(topic string, class Class) string {
	machine, _, _ := strings.Cut(topic, ".")
	return machine + "." + perMachine[class]
}

// AuditName returns the name of the audit topic of another topic's machine.
func AuditName(topic string) string { return siblingName(topic, Audit) }

// CommandsName returns the name of the command topic of another topic's machine.
func CommandsName(topic string) string { return siblingName(topic, Command) }

// ProposalsName returns the name of the proposal topic of another topic's machine.
func ProposalsName(topic string) string { return siblingName(topic, Proposal) }

// SignedName reports whether a name is that of a machine's proposal, command or audit topic.
func SignedName(name string) bool { return ChainName(name) || name == ProposalsName(name) }

// ChainName reports whether a name is that of a machine's command or audit topic.
func ChainName(name string) bool {
	_, rest, _ := strings.Cut(name, ".")
	return rest == perMachine[Audit] || rest == perMachine[Command]
}

// Vital reports whether a name is that of a machine's audit or shots topic, which must find room in a full spool.
func Vital(name string) bool {
	_, rest, _ := strings.Cut(name, ".")
	return rest == perMachine[Audit] || "."+rest == shotsSuffix
}

// ValidateName checks a declared name against Kafka's rules and its class's form.
func ValidateName(name string, class Class) error {
	segments := strings.Split(name, ".")
	switch {
	case len(name) > maxNameLength:
		return fmt.Errorf("a topic's name has at most %d characters", maxNameLength)
	case slices.ContainsFunc(segments, func(s string) bool { return !segmentPattern.MatchString(s) }):
		return fmt.Errorf("%q is not a valid name: between the dots, use letters, digits, _ and -", name)
	case strings.HasPrefix(name, deadLetterPrefix):
		return fmt.Errorf("names that start with %q are kept for dead letters", deadLetterPrefix)
	case class.HasSamples() && len(segments) != 3:
		return fmt.Errorf("a %s topic is named <machine>.<domain>.<signal>, and %q has %d segments",
			class, name, len(segments))
	}
	if last, ok := perMachine[class]; ok && name != segments[0]+"."+last {
		return fmt.Errorf("a %s topic is named <machine>.%s; did you mean %q?", class, last, segments[0]+"."+last)
	}
	return nil
}

// kafkaIdentity maps names that Kafka refuses to hold side by side to the same text.
func kafkaIdentity(name string) string { return strings.ReplaceAll(name, ".", "_") }
