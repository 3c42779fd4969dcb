package record

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
)

// Anyone who may write to a topic can copy a stamp and raise its number, so that readers take the true record for a
// repeat. Against that, each number of a source has a secret. A record reveals the secret of its first number, and
// the hash of that of the number after its last. Only the source can therefore write the record that comes next.

const proofHeader = "ingestd-proof"

// ErrFalseStamp is ReadStamp's error for a record whose proof was made for another stamp.
var ErrFalseStamp = fmt.Errorf("%w: its stamp is a changed copy of another record's", ErrForeign)

// Proof is zero for a record that has none.
type Proof struct{ Secret, NextHash uint64 }

func hashOfSecret(secret uint64) uint64 {
	var bytes [8]byte
	binary.BigEndian.PutUint64(bytes[:], secret)
	sum := sha256.Sum256(bytes[:])
	return binary.BigEndian.Uint64(sum[:])
}

// Prover makes the proofs of one source in one topic.
type Prover struct {
	secrets cipher.Block
	block   [aes.BlockSize]byte
}

// OwnProvers gives the provers of a daemon's own sources. It remembers the last, since a source's records mostly come together.
type OwnProvers struct {
	source string
	prover *Prover
}

// Of returns that of a source in a daemon's own log, or nil if it is another daemon's or has no proofs.
func (o *OwnProvers) Of(log *spool.Log, source string) *Prover {
	if o.source != source {
		o.prover, o.source = newProver(log, source), source
	}
	return o.prover
}

func newProver(log *spool.Log, source string) *Prover {
	var drawn spool.Source
	if _, err := hex.Decode(drawn[:], []byte(source[:min(len(source), 2*len(drawn))])); err != nil {
		return nil
	}
	key := log.ProofKey(drawn)
	if key == nil {
		return nil
	}
	derived := hmac.New(sha256.New, key)
	derived.Write([]byte(log.Topic() + " " + source))
	secrets, _ := aes.NewCipher(derived.Sum(nil)) // a hash has the size of a key
	return &Prover{secrets: secrets}
}

func (p *Prover) secretOf(partition int32, number uint64) uint64 {
	binary.BigEndian.PutUint64(p.block[:], uint64(partition))
	binary.BigEndian.PutUint64(p.block[8:], number)
	p.secrets.Encrypt(p.block[:], p.block[:])
	return binary.BigEndian.Uint64(p.block[:])
}

// Prove returns the proof for some numbers. A nil prover gives none.
func (p *Prover) Prove(partition int32, numbers sequence.Range) Proof {
	if p == nil {
		return Proof{}
	}
	return Proof{p.secretOf(partition, numbers.From), hashOfSecret(p.secretOf(partition, numbers.To))}
}

const proofSize = 18

// proofBytes has the proof, and a checksum that ties it to the stamp's numbers.
func (s Stamp) proofBytes() (proof [proofSize]byte) {
	var checked [32]byte
	for i, number := range [...]uint64{s.Proof.Secret, s.Proof.NextHash, s.Numbers.From, s.Numbers.To} {
		binary.BigEndian.PutUint64(checked[8*i:], number)
	}
	copy(proof[:], checked[:16])
	binary.BigEndian.PutUint16(proof[16:], uint16(crc32.ChecksumIEEE(checked[:])))
	return proof
}

func (s Stamp) appendProof(dst []byte) []byte {
	proof := s.proofBytes()
	return base64.StdEncoding.AppendEncode(dst, proof[:])
}

func (s *Stamp) readProof(text []byte) error {
	proof, err := base64.StdEncoding.AppendDecode(make([]byte, 0, proofSize), text)
	if err != nil || len(proof) != proofSize {
		return ErrFalseStamp
	}
	if s.Proof = (Proof{binary.BigEndian.Uint64(proof), binary.BigEndian.Uint64(proof[8:])}); s.proofBytes() != [proofSize]byte(proof) {
		return ErrFalseStamp
	}
	return nil
}

// Proofs has, for each source in one partition, what the proofs of its records have shown.
type Proofs map[string]Strands

// Strands is the unbroken runs of one source's records. A source that has lost nothing has one.
type Strands struct {
	// Records counts those in them, by which the later of two copies is known.
	Records uint64   `json:"records"`
	List    []Strand `json:"strands"`
}

// Strand is records of which each revealed the secret that the one before promised. It has the hashes of the secrets at its ends.
type Strand struct {
	sequence.Range
	FromHash uint64 `json:"from_hash,string"`
	ToHash   uint64 `json:"to_hash,string"`
}

// mostStrands bounds a source's. The oldest stay, so a flood of false ones cannot push out the true one.
const mostStrands = 256

// Strand returns that of the record alone.
func (s Stamp) Strand() Strand {
	return Strand{s.Numbers, hashOfSecret(s.Proof.Secret), s.Proof.NextHash}
}

func (s Strand) leadsTo(next Strand) bool { return s.To == next.From && s.ToHash == next.FromHash }

// Fresh returns the numbers of a record that are no repeat. A clash is a record that proves to be new although its numbers have been seen.
func (p Proofs) Fresh(seen sequence.Set, stamp Stamp) (fresh []sequence.Range, clash bool) {
	fresh = seen.Missing(stamp.Source, stamp.Numbers)
	if stamp.Proof == (Proof{}) || stamp.Numbers.Len() == 0 || len(fresh) == 1 && fresh[0] == stamp.Numbers {
		return fresh, false
	}
	own, known := stamp.Strand(), p[stamp.Source].List
	begins := own.From == 0 && len(known) < mostStrands && !slices.ContainsFunc(known, func(s Strand) bool { return s.From == 0 && s.FromHash == own.FromHash })
	if begins || slices.ContainsFunc(known, func(s Strand) bool { return s.leadsTo(own) }) {
		return []sequence.Range{stamp.Numbers}, true
	}
	return fresh, false
}

// Doubts reports whether a record lacks the proof that those of its source have. Its numbers then tell nothing of what is missing.
func (p Proofs) Doubts(stamp Stamp) bool {
	return stamp.Proof == (Proof{}) && p[stamp.Source].Records > 0
}

// Add takes a record that had fresh numbers.
func (p Proofs) Add(stamp Stamp) {
	if stamp.Proof != (Proof{}) {
		p.Join(stamp.Source, stamp.Strand(), 1)
	}
}

// Join takes a strand of so many records, all of which were fresh.
func (p Proofs) Join(source string, added Strand, records uint64) {
	s := p[source]
	at := slices.IndexFunc(s.List, func(before Strand) bool { return before.leadsTo(added) })
	if after := slices.IndexFunc(s.List, added.leadsTo); at >= 0 && after >= 0 {
		s.List[at].To, s.List[at].ToHash = s.List[after].To, s.List[after].ToHash
		s.List = slices.Delete(s.List, after, after+1)
	} else if at >= 0 {
		s.List[at].To, s.List[at].ToHash = added.To, added.ToHash
	} else if after >= 0 {
		s.List[after].From, s.List[after].FromHash = added.From, added.FromHash
	} else if len(s.List) < mostStrands {
		s.List = append(s.List, added)
	}
	s.Records += records
	p[source] = s
}

// Clone returns a copy that can be added to, even if p is nil.
func (p Proofs) Clone() Proofs {
	clone := make(Proofs, len(p))
	for source, s := range p {
		clone[source] = Strands{s.Records, slices.Clone(s.List)}
	}
	return clone
}

// Include takes over the sources of which another copy is later.
func (p Proofs) Include(other Proofs) {
	for source, s := range other {
		if s.Records > p[source].Records {
			p[source] = s
		}
	}
}

// Since returns the sources that have had records since an earlier copy.
func (p Proofs) Since(before Proofs) Proofs {
	changed := Proofs{}
	for source, s := range p {
		if s.Records != before[source].Records {
			changed[source] = s
		}
	}
	return changed
}

// FalseStamps is the problem to report of a topic in which another writer has used a daemon's numbers, and the name to report it under.
func FalseStamps(topic string, partition int32, offset int64) (name string, problem error) {
	return "stamps of " + topic, fmt.Errorf("another writer has used the numbers of a daemon's records, at or before offset %d of partition %d. No true record was left out "+
		"for that, but false ones may have been added: find that writer. A restart clears this notice", offset, partition)
}
