package chain

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// alter changes, adds, drops, repeats or swaps one element of a list.
func alter[T any](random *rand.Rand, list []T, changed func(T) T) ([]T, string) {
	list, at := slices.Clone(list), random.IntN(len(list)-1)
	switch random.IntN(5) {
	case 0:
		at = random.IntN(len(list))
		list[at] = changed(list[at])
		return list, fmt.Sprint("changed ", at)
	case 1:
		return slices.Insert(list, random.IntN(len(list)+1), changed(list[at])), fmt.Sprint("added one like ", at)
	case 2:
		at = random.IntN(len(list))
		return slices.Delete(list, at, at+1), fmt.Sprint("dropped ", at)
	case 3:
		return slices.Insert(list, random.IntN(len(list)+1), list[at]), fmt.Sprint("repeated ", at)
	}
	list[at], list[at+1] = list[at+1], list[at]
	return list, fmt.Sprint("swapped ", at)
}

func alterBytes(random *rand.Rand, data []byte) []byte {
	for {
		altered, _ := alter(random, append(slices.Clone(data), 0), func(b byte) byte { return b ^ 1<<random.IntN(8) })
		if altered = altered[:len(altered)-1]; string(altered) != string(data) {
			return altered
		}
	}
}

func alterRecord(random *rand.Rand, r *kgo.Record) *kgo.Record {
	altered := *r
	switch random.IntN(5) {
	case 0:
		altered.Key = alterBytes(random, r.Key)
	case 1:
		altered.Value = alterBytes(random, r.Value)
	default:
		altered.Headers, _ = alter(random, r.Headers, func(h kgo.RecordHeader) kgo.RecordHeader {
			if random.IntN(3) == 0 {
				return kgo.RecordHeader{Key: string(alterBytes(random, []byte(h.Key))), Value: h.Value}
			}
			return kgo.RecordHeader{Key: h.Key, Value: alterBytes(random, h.Value)}
		})
	}
	return &altered
}

func TestEveryChangeToAnyPartOfAChainFails(t *testing.T) {
	testenv.Seeds(t, 20, func(t *testing.T, random *rand.Rand) {
		records, last := faultyWriter(random, false)
		if found := problems(records, last); len(found) > 0 {
			t.Fatal(found)
		}
		for range 30 {
			tampered, what := alter(random, records, func(r *kgo.Record) *kgo.Record { return alterRecord(random, r) })
			if len(problems(tampered, last)) == 0 {
				t.Fatalf("it verifies with record %s", what)
			}
		}
		for range 1000 {
			altered := alterRecord(random, records[random.IntN(len(records))])
			if _, err := Trust(signer.Public()).Check(topic, altered); err == nil {
				t.Fatalf("this passes as signed: %q %q %q", altered.Key, altered.Value, altered.Headers)
			}
		}
	})
}

func TestCommandsAndAuditRecordsMustAgree(t *testing.T) {
	first, second := Ref{Chain: "a"}, Ref{Chain: "b"}
	command := func(ref Ref, id string, sent int64) Signed {
		return Signed{Link: Link{Claims: Claims{ID: id, Expiry: 100}}, Ref: ref, sent: sent * 1e9}
	}
	intents := map[Ref][]string{first: {Intended, Issued}, second: {Intended}}
	for _, c := range []struct {
		finding  string
		commands []Signed
		audit    map[Ref][]string
	}{
		{"", []Signed{command(first, "x", 1), command(second, "y", 2)}, intents},
		{"", []Signed{command(first, "x", 1)}, intents},
		{"", []Signed{command(first, "x", 1), command(second, "x", 101)}, intents},
		{"issued twice", []Signed{command(first, "x", 1), command(second, "x", 2)}, intents},
		{"removed", []Signed{command(second, "y", 2)}, intents},
		{"unaudited", []Signed{command(first, "x", 1)}, nil},
		{"unaudited", []Signed{command(first, "x", 1)}, map[Ref][]string{first: {Issued}}},
		{"inserted", []Signed{command(first, "x", 1)}, map[Ref][]string{first: {Intended, NotSent}}},
	} {
		check := &crossCheck{commands: map[Ref]int64{}, latest: map[string]Signed{}, audited: map[Ref]bool{}}
		for offset, each := range c.commands {
			check.addCommand(each, int64(offset))
		}
		for ref, kinds := range c.audit {
			for _, kind := range kinds {
				check.addDecision(&Decision{Kind: kind, Command: &ref}, 0, true)
			}
		}
		if found := strings.Join(check.finish(), "\n"); !strings.HasPrefix(found, c.finding) || (found == "") != (c.finding == "") {
			t.Errorf("got %q, want %q", found, c.finding)
		}
	}
}
