package record

import (
	"hash/maphash"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block/sequence"
)

// mostRecent is how many records a generation has. Two generations are kept.
const mostRecent = 16 << 10

var fingerprintSeed = maphash.MakeSeed()

// Recent finds repeats for a reader that starts in the middle of a partition, and so cannot follow its proofs. It
// remembers the proofs themselves, and nobody else knows that of a record before it is written. The zero value is ready.
type Recent struct{ newer, older generation }

type generation struct {
	records map[fingerprint]bool
	// unproven has the numbers of the records that have no proof, and numbers has those of all.
	numbers, unproven sequence.Set
}

type fingerprint uint64

func fingerprintOf(run string, stamp Stamp) fingerprint {
	stamp.Source = run
	return fingerprint(maphash.Comparable(fingerprintSeed, stamp))
}

// Fresh returns the numbers of a record that are no repeat. A clash is another record under numbers that have been added.
// Records of the first release have no proofs, and go by their numbers alone.
func (m *Recent) Fresh(r *kgo.Record, stamp Stamp) (fresh []sequence.Range, clash bool) {
	run := runOf(r, stamp)
	if stamp.Proof == (Proof{}) {
		for _, missing := range m.newer.unproven.Missing(run, stamp.Numbers) {
			fresh = append(fresh, m.older.unproven.Missing(run, missing)...)
		}
		return fresh, false
	} else if own := fingerprintOf(run, stamp); m.newer.records[own] || m.older.records[own] || stamp.Numbers.Len() == 0 {
		return nil, false
	}
	return []sequence.Range{stamp.Numbers}, m.newer.numbers.Contains(run, stamp.Numbers) || m.older.numbers.Contains(run, stamp.Numbers)
}

// runOf names the run that a record's numbers are of, since a source counts each partition of each topic on its own.
func runOf(r *kgo.Record, stamp Stamp) string {
	return r.Topic + " " + strconv.Itoa(int(r.Partition)) + " " + stamp.Source
}

// Add remembers a record.
func (m *Recent) Add(r *kgo.Record, stamp Stamp) {
	if m.newer.records == nil || len(m.newer.records) >= mostRecent {
		m.older, m.newer = m.newer, generation{map[fingerprint]bool{}, sequence.Set{}, sequence.Set{}}
	}
	run := runOf(r, stamp)
	m.newer.records[fingerprintOf(run, stamp)] = true
	if m.newer.numbers.Add(run, stamp.Numbers); stamp.Proof == (Proof{}) {
		m.newer.unproven.Add(run, stamp.Numbers)
	}
}
