package provision_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/brokertest"
	"github.com/ingestd/ingestd/internal/kafka/provision"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

const coils, plug, audit = "m.diag.coils", "m.diag.plug", "m.audit"

func declare(t *testing.T) *topology.Topology {
	declared := topology.New()
	for name, class := range map[string]topology.Class{coils: topology.Measurement, plug: topology.State, audit: topology.Audit} {
		topic := class.Defaults(name)
		topic.Partitions = 1
		testenv.Must(t, declared.Add(topic))
	}
	return declared
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came true that %s", what)
		}
	}
}

func run(t *testing.T, cluster *kafka.Cluster) (p *provision.Provisioner, created *sync.Map) {
	declared, created := declare(t), &sync.Map{}
	p = &provision.Provisioner{
		Cluster: cluster, Topology: func() *topology.Topology { return declared }, Health: &health.Board{},
		Created: func(topics []*topology.Topic) {
			for _, topic := range topics {
				created.Store(topic.Name, true)
			}
		},
	}
	var running sync.WaitGroup
	running.Go(func() { p.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return p, created
}

func TestADaemonCreatesWhatIsMissingAndReportsWhatDiffers(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.AddTopic(audit, 2, "retention.ms", "1000")
	p, created := run(t, b.Cluster)
	eventually(t, "it is ready", p.Ready)
	_, madeCoils := created.Load(coils)
	_, madeAudit := created.Load(audit)
	configs, err := b.Configs(t.Context(), nil, plug, audit)
	if err != nil || !madeCoils || madeAudit || configs[plug]["cleanup.policy"] != "compact" || configs[audit]["retention.ms"] != "1000" {
		t.Errorf("made coils: %v, made audit: %v, settings: %v, %v", madeCoils, madeAudit, configs, err)
	}
	if problems := p.Health.Problems(); len(problems) != 1 || !strings.Contains(problems[0], "2 partitions") || !strings.Contains(problems[0], "retention.ms") {
		t.Errorf("the problems are %q", problems)
	}

	_, err = b.Admin.DeleteTopic(t.Context(), audit)
	testenv.Must(t, err)
	p.Poke()
	eventually(t, "the deleted topic is back with its policy", func() bool {
		_, made := created.Load(audit)
		return made && len(p.Health.Problems()) == 0
	})
}

func TestNothingIsCreatedInAnotherCluster(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	identity, err := kafka.LoadIdentity(jsonfile.Folder(t.TempDir()))
	testenv.Must(t, errors.Join(err, identity.Set("the old one")))
	p, _ := run(t, brokertest.Connect(t, kafka.Options{Brokers: b.Fake.ListenAddrs(), Identity: identity}).Cluster)
	eventually(t, "the other cluster is a problem", func() bool { return strings.Contains(p.Health.Problem(health.Kafka), "another Kafka cluster") })
	if _, err := b.Partitions(t.Context(), coils); !errors.Is(err, kafka.ErrNoTopic) || p.Ready() || p.Up() {
		t.Errorf("the topic gave %v; ready: %v, up: %v", err, p.Ready(), p.Up())
	}
}

// steps plans, and returns the lines that have a text in them.
func steps(t *testing.T, planner *provision.Planner, containing string) (plan provision.Plan, lines []string) {
	t.Helper()
	plan, err := planner.Plan(t.Context())
	testenv.Must(t, err)
	for _, step := range plan {
		if line := fmt.Sprintf("%s %s: %s", step.Kind, step.Subject, step.Detail); strings.Contains(line, containing) {
			lines = append(lines, line)
		}
	}
	return plan, lines
}

func TestAnAppliedPlanLeavesNothingToDo(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.AddTopic(coils, 1, "retention.ms", "1000")
	fake := srfake.New()
	defer fake.Close()
	registry, err := schemaregistry.Connect(schemaregistry.Options{URL: fake.URL()})
	testenv.Must(t, err)
	planner := &provision.Planner{Cluster: b.Cluster, Topology: declare(t), Registry: registry}
	plan, altered := steps(t, planner, "retention.ms 1000 -> 259200000")
	const schemas = 4 // the shots have one too
	if want := len(planner.Topology.Topics()) - 1 + schemas; len(altered) != 1 || plan.Count(provision.Add) != want {
		t.Errorf("the plan does not alter 1 and add %d: %v", want, plan)
	}
	testenv.Must(t, plan.Apply(t.Context()))
	if _, left := steps(t, planner, ""); len(left) > 0 {
		t.Errorf("left to do: %q", left)
	}
}

func TestAPlanRefusesWhatWouldLoseRecords(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		topic      string
		partitions int
		settings   []string
		why        string
	}{
		{coils, 2, nil, "would move keys"},
		{plug, 1, nil, "compaction would drop"},
		{coils, 1, []string{"cleanup.policy", "compact"}, "state of its keys would expire"},
		{coils, 1, []string{"retention.ms", "-1"}, "1 records would expire at once"},
	} {
		t.Run(c.why, func(t *testing.T) {
			t.Parallel()
			b := brokertest.Start(t)
			b.AddTopic(c.topic, c.partitions, c.settings...)
			b.Produce(c.topic, brokertest.Records(0, "a")...)
			planner := &provision.Planner{Cluster: b.Cluster, Topology: declare(t)}
			planner.Topology.Lookup(coils).Retention = -time.Minute // so that a new record is past it
			if _, refused := steps(t, planner, "! "); len(refused) != 1 || !strings.Contains(refused[0], c.why) {
				t.Errorf("refused: %q", refused)
			}
			planner.AllowExpiry = true
			if _, refused := steps(t, planner, "! "); (len(refused) == 0) != strings.Contains(c.why, "at once") {
				t.Errorf("refused although expiry is allowed: %q", refused)
			}
		})
	}
}

func TestGrantsFollowThePrincipalsAndSpareOtherRules(t *testing.T) {
	t.Parallel()
	fake := brokertest.Start(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.Superuser("PLAIN", "admin", "secret")).Fake
	login, err := kafka.Login{Mechanism: "plain", User: "admin", Password: "secret"}.SASL()
	testenv.Must(t, err)
	b := brokertest.Connect(t, kafka.Options{Brokers: fake.ListenAddrs(), SASL: login})
	foreign := kafka.ACL{
		Principal: "User:mirror", Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
		Kind: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypePrefixed, Resource: "m.",
	}
	testenv.Must(t, b.AddACLs(t.Context(), []kafka.ACL{foreign}))
	apply := func(name string, role access.Role) (granted []string) {
		planner := &provision.Planner{Cluster: b.Cluster, Topology: declare(t), Principals: &access.Table{}}
		testenv.Must(t, planner.Principals.Add(&access.Principal{Name: name, Roles: []access.Role{role}}, ""))
		plan, notes := steps(t, planner, "# ACL of User:mirror")
		if len(notes) != 1 {
			t.Errorf("the rule of another owner has the notes %q", notes)
		}
		testenv.Must(t, plan.Apply(t.Context()))
		acls, err := b.ACLs(t.Context())
		testenv.Must(t, err)
		for _, acl := range acls {
			granted = append(granted, fmt.Sprint(acl.Principal, " ", acl.Operation, " ", acl.Resource))
		}
		slices.Sort(granted)
		return granted
	}
	want := []string{"User:ada READ ada", "User:ada READ ada.", "User:ada READ " + coils, "User:ada READ " + plug, "User:ada READ m.shots", "User:mirror READ m."}
	if got := apply("ada", "analyst"); !slices.Equal(got, want) {
		t.Errorf("an analyst's grants are %q", got)
	}
	want = []string{"User:mirror READ m.", "User:scope WRITE " + coils, "User:scope WRITE " + plug, "User:scope WRITE m.shots"}
	if got := apply("scope", "sender"); !slices.Equal(got, want) {
		t.Errorf("once a sender has replaced the analyst, the grants are %q", got)
	}
}
