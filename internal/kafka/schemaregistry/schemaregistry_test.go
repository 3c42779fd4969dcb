package schemaregistry_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/topology"
)

const subject = "m.diag.coils-value"

func start(t *testing.T) (*schemaregistry.Registry, *srfake.Registry) {
	t.Parallel()
	fake := srfake.New()
	t.Cleanup(fake.Close)
	registry, err := schemaregistry.Connect(schemaregistry.Options{URL: fake.URL() + "/"})
	testenv.Must(t, err)
	return registry, fake
}

// plan returns what would change for a topic after an edit, or nil.
func plan(t *testing.T, registry *schemaregistry.Registry, edit func(*topology.Topic)) *schemaregistry.Change {
	t.Helper()
	topic, declared := topology.Measurement.Defaults("m.diag.coils"), topology.New()
	topic.Schema = topology.Schema{Key: "coil_id", Labels: []string{"side"}, Fields: []topology.Field{
		{Name: "value", Type: topology.Float64, Unit: "A"}, {Name: "turns", Type: topology.Int16, Shape: []int{2}},
	}}
	edit(topic)
	testenv.Must(t, declared.Add(topic))
	changes, err := registry.Plan(t.Context(), declared)
	testenv.Must(t, err)
	if at := slices.IndexFunc(changes, func(c schemaregistry.Change) bool { return c.Subject == subject }); at >= 0 {
		return &changes[at]
	}
	return nil
}

func unchanged(*topology.Topic) {}

func TestOnlyChangesThatBreakReadersAreRefused(t *testing.T) {
	registry, _ := start(t)
	testenv.Must(t, registry.Apply(t.Context(), *plan(t, registry, unchanged)))
	if again := plan(t, registry, unchanged); again != nil {
		t.Errorf("a registered schema would change: %+v", again)
	}
	for _, c := range []struct {
		edit            func(*topology.Topic)
		says            string
		refused, behind bool
	}{
		{func(t *topology.Topic) { t.Labels = append(t.Labels, "ring") }, "the label ring is added", false, false},
		{func(t *topology.Topic) { t.Retention = time.Hour }, "the retention would change", false, false},
		{func(t *topology.Topic) { t.Fields[0].Unit = "kA" }, `to "float64 in kA"`, true, false},
		{func(t *topology.Topic) { t.Key = "id" }, "the key would change", true, false},
		{func(t *topology.Topic) { t.Fields = t.Fields[:1] }, "the field turns would be removed", true, true},
	} {
		change := plan(t, registry, c.edit)
		refusal := schemaregistry.Refusals([]schemaregistry.Change{*change})
		if !strings.Contains(fmt.Sprint(change.Summary, refusal), c.says) || (refusal != nil) != c.refused || change.Behind != c.behind {
			t.Errorf("%s: got %+v", c.says, change)
		}
	}
}

func TestGoingBackToAnEarlierPolicyIsRegisteredToo(t *testing.T) {
	registry, _ := start(t)
	for i, edit := range []func(*topology.Topic){unchanged, func(t *topology.Topic) { t.Retention = time.Hour }, unchanged} {
		testenv.Must(t, registry.Apply(t.Context(), *plan(t, registry, edit)))
		if left := plan(t, registry, edit); left != nil {
			t.Errorf("after version %d, the registry still differs: %+v", i+1, left)
		}
	}
}

func TestASubjectOfAnotherProgramOrANewerReleaseIsLeftAlone(t *testing.T) {
	registry, fake := start(t)
	for text, newer := range map[string]bool{`{"type": "object"}`: false, `{"x-ingestd": {"version": 99}}`: true} {
		_, _, err := fake.RegisterSchema(subject, sr.Schema{Schema: text, Type: sr.TypeJSON})
		testenv.Must(t, err)
		if refusal := plan(t, registry, unchanged).Refusal; refusal == nil || errors.Is(refusal, formatversion.ErrNewer) != newer {
			t.Errorf("%s gave %v", text, refusal)
		}
	}
}
