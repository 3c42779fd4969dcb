package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

const userPrefix = "User:"

func aclOf(grant access.Grant) kafka.ACL {
	acl := kafka.ACL{
		Principal: userPrefix + grant.User, Host: "*", Permission: kmsg.ACLPermissionTypeAllow,
		Kind: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Resource: grant.Resource,
	}
	acl.Operation, _ = kmsg.ParseACLOperation(grant.Operation) // they are constants
	if grant.Group {
		acl.Kind = kmsg.ACLResourceTypeGroup
	}
	if grant.Prefixed {
		acl.Pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	return acl
}

func (p *Planner) planGrants(ctx context.Context, cluster kafka.Overview) (Plan, error) {
	if p.Principals == nil {
		return nil, nil
	}
	unenforced := Plan{{Kind: Note, Subject: "ACLs", Detail: "this broker enforces none, so the principals guard only the HTTP API"}}
	if cluster.Embedded {
		return unenforced, nil
	}
	existing, err := p.Cluster.ACLs(ctx)
	if errors.Is(err, kafka.ErrNoAuthorizer) {
		return unenforced, nil
	} else if err != nil {
		return nil, err
	}
	missing := map[kafka.ACL]bool{}
	for _, grant := range p.Principals.Grants(p.Topology) {
		missing[aclOf(grant)] = true
	}
	var queues []string
	for _, acl := range existing {
		if parent, _ := topology.DeadLetterParent(acl.Resource); acl.Kind == kmsg.ACLResourceTypeTopic && p.ofOwnMachine(parent) {
			queues = append(queues, topology.DeadLetterName(parent))
		}
	}
	slices.Sort(queues)
	if cluster, err = p.Cluster.Overview(ctx, slices.Compact(queues)...); err != nil {
		return nil, err
	}
	owned, notes := p.sortOut(existing, cluster)
	stale := slices.DeleteFunc(owned, func(acl kafka.ACL) bool { return missing[acl] })
	for _, acl := range existing {
		delete(missing, acl)
	}
	return slices.Concat(
		stepsOf(Add, slices.Collect(maps.Keys(missing)), p.Cluster.AddACLs),
		stepsOf(Remove, stale, p.Cluster.RemoveACLs),
		notes), nil
}

// sortOut returns the rules that the config owns, and notes on other rules that affect its topics. The config owns every
// literal Allow rule on those topics, and the group rules of users who have no rule on other topics.
func (p *Planner) sortOut(existing []kafka.ACL, cluster kafka.Overview) (owned []kafka.ACL, notes Plan) {
	here, elsewhere := map[string]bool{}, map[string]bool{}
	var shared []kafka.ACL
	for _, acl := range existing {
		allows, literal := acl.Permission == kmsg.ACLPermissionTypeAllow, acl.Pattern == kmsg.ACLResourcePatternTypeLiteral
		switch {
		case acl.Kind != kmsg.ACLResourceTypeTopic:
		case allows && literal && p.shares(acl.Resource):
			shared = append(shared, acl)
		case allows && literal && p.owns(acl.Resource, cluster):
			owned, here[acl.Principal] = append(owned, acl), true
		default:
			elsewhere[acl.Principal] = true
			if slices.ContainsFunc(p.Topology.Topics(), func(topic *topology.Topic) bool { return covers(acl, topic.Name) || besideEvents(acl, topic) }) {
				notes = append(notes, Step{Kind: Note, Subject: "ACL of " + acl.Principal, Detail: fmt.Sprintf(
					"%s %s on %s bears on these topics or their neighbours; this config does not own it, so it is left as it is", acl.Permission, acl.Operation, resourceOf(acl))})
			}
		}
	}
	for _, acl := range shared {
		if !elsewhere[acl.Principal] || p.Principals.Has(strings.TrimPrefix(acl.Principal, userPrefix)) {
			owned, here[acl.Principal] = append(owned, acl), true
		}
	}
	for _, acl := range existing {
		isOwnGroup := func(grant access.Grant) bool { return aclOf(grant) == acl }
		user, commands := strings.TrimPrefix(acl.Principal, userPrefix), topology.CommandsName(acl.Resource)
		ofGates := p.ofOwnMachine(commands) && isOwnGroup(access.GateGrant(user, commands))
		if ofGates || here[acl.Principal] && !elsewhere[acl.Principal] && slices.ContainsFunc(access.GroupGrants(user), isOwnGroup) {
			owned = append(owned, acl)
		}
	}
	return owned, notes
}

// shares reports whether the configs of other machines have a topic too: unrouted letters, and ingestd's own events.
func (p *Planner) shares(name string) bool {
	parent, _ := topology.DeadLetterParent(name)
	topic := p.Topology.Lookup(parent)
	return name == topology.Unrouted || topic != nil && topic.OwnEvents()
}

// besideEvents reports whether a rule may be left from an event topic that is no longer declared. An event's name has no
// machine, so its owner cannot be known.
func besideEvents(acl kafka.ACL, topic *topology.Topic) bool {
	first, _, _ := strings.Cut(topic.Name, ".")
	return topic.Class == topology.Event && !topic.Derived && strings.HasPrefix(acl.Resource, first+".")
}

// owns reports whether a topic belongs to the config. A topic of its machines that is no longer declared is recognised by
// its dead-letter topic.
func (p *Planner) owns(name string, queues kafka.Overview) bool {
	if topic := p.Topology.Lookup(name); topic != nil && topic.Name == name {
		return true
	}
	parent, _ := topology.DeadLetterParent(name)
	queue, asked := queues.Topics[topology.DeadLetterName(parent)]
	return asked && queue.Err == nil
}

func (p *Planner) ofOwnMachine(name string) bool {
	machine, _, _ := strings.Cut(name, ".")
	return slices.Contains(p.Topology.Machines(), machine)
}

func covers(acl kafka.ACL, topic string) bool {
	if acl.Pattern == kmsg.ACLResourcePatternTypePrefixed {
		return strings.HasPrefix(topic, acl.Resource)
	}
	return acl.Resource == topic || acl.Resource == "*"
}

func resourceOf(acl kafka.ACL) string {
	name := acl.Resource
	if acl.Pattern == kmsg.ACLResourcePatternTypePrefixed {
		name += "*"
	}
	if acl.Kind == kmsg.ACLResourceTypeGroup {
		return "group " + name
	}
	return name
}

// stepsOf makes a step of each user's operations on one resource.
func stepsOf(kind Kind, acls []kafka.ACL, change func(context.Context, []kafka.ACL) error) (plan Plan) {
	grouped := map[string][]kafka.ACL{}
	for _, acl := range acls {
		subject := fmt.Sprintf("grant to %s on %s", strings.TrimPrefix(acl.Principal, userPrefix), resourceOf(acl))
		grouped[subject] = append(grouped[subject], acl)
	}
	for _, subject := range slices.Sorted(maps.Keys(grouped)) {
		var operations []string
		for _, acl := range grouped[subject] {
			operations = append(operations, strings.ToLower(acl.Operation.String()))
		}
		slices.Sort(operations)
		plan = append(plan, Step{Kind: kind, Subject: subject, Detail: strings.Join(operations, ", ")})
	}
	if len(plan) > 0 { // one request does for all
		plan[0].apply = func(ctx context.Context) error { return change(ctx, acls) }
	}
	return plan
}
