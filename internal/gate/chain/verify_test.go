package chain

import (
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

const topic = "m.audit"

var signer = &Signer{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}

// faultyWriter returns what restarts, resends, late deliveries and a broker's lost tail leave in a topic, and its last record.
func faultyWriter(random *rand.Rand, faults bool) (records []*kgo.Record, last Ref) {
	var tip Tip
	var unsigned []kgo.Record
	send := func(from int) (sent []*kgo.Record) {
		for _, r := range unsigned[from:] {
			_ = signer.Sign(topic, &r)
			sent = append(sent, &r)
		}
		return sent
	}
	for i := range 12 {
		if random.IntN(4) == 0 {
			tip = Tip{Last: tip.Last}
		}
		body := fmt.Appendf(nil, `{"n":%d}`, i)
		link, ref := tip.Next(topic, "k", body, Claims{})
		tip.Stored(ref)
		unsigned = append(unsigned, kgo.Record{Key: []byte("k"), Value: body, Headers: []kgo.RecordHeader{{Key: LinkHeader, Value: link}}})
		switch fault := random.IntN(6); {
		case faults && fault == 0:
			late := send(i)
			records = slices.Concat(records, send(i), late)
		case faults && fault == 1 && i > 0:
			records = slices.Concat(records[:len(records)-1], send(i), send(0))
		default:
			records = append(records, send(i)...)
		}
	}
	return records, *tip.Last
}

func problems(records []*kgo.Record, last Ref) []string {
	v := newVerifier(Trust(signer.Public()), topic)
	v.addHead("", &head{Records: []Ref{last}}, nil)
	for offset, r := range records {
		placed := *r
		placed.Offset = int64(offset)
		_ = v.addRecord(&placed)
	}
	return v.finish().Problems
}

func TestFaultsOfDeliveryAreNoTampering(t *testing.T) {
	testenv.Seeds(t, 100, func(t *testing.T, random *rand.Rand) {
		if found := problems(faultyWriter(random, true)); len(found) > 0 {
			t.Fatal(found)
		}
	})
}

func TestAnyOneTamperingIsNamed(t *testing.T) {
	testenv.Seeds(t, 40, func(t *testing.T, random *rand.Rand) {
		records, last := faultyWriter(random, false)
		at := random.IntN(len(records) - 1)
		changed, swapped := *records[at], slices.Clone(records)
		changed.Value = []byte("{}")
		swapped[at], swapped[at+1] = swapped[at+1], swapped[at]
		for kind, tampered := range map[string][]*kgo.Record{
			"changed":   slices.Concat(records[:at], []*kgo.Record{&changed}, records[at+1:]),
			"removed":   slices.Concat(records[:at], records[at+1:]),
			"cut":       records[:at+1],
			"inserted":  slices.Insert(slices.Clone(records), at, &kgo.Record{Value: []byte("{}")}),
			"copied":    append(slices.Clone(records), records[at]),
			"reordered": swapped,
		} {
			if found := problems(tampered, last); len(found) != 1 || !strings.Contains(found[0], kind) {
				t.Errorf("%s at %d: %q", kind, at, found)
			}
		}
	})
}
