// Package chain hash-chains and signs command and audit records, and checks them. docs/formats.md has the format.
package chain

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

// Version is the format of links and heads.
const Version = 1

// Headers of a chained record.
const (
	LinkHeader      = "ingestd-link"
	signerHeader    = "ingestd-signer"
	sentHeader      = "ingestd-sent"
	signatureHeader = "ingestd-signature"
	sealHeader      = "ingestd-seal"
)

// Ref names one record of one chain.
type Ref struct {
	Chain    string `json:"chain"`
	Position uint64 `json:"position"`
	Hash     string `json:"hash"`
}

func (r Ref) String() string { return fmt.Sprintf("position %d of chain %.32s", r.Position, r.Chain) }

// Claims is what the writer vouches for, beside the key and the body.
type Claims struct {
	Principal string `json:"principal"`
	// Gate is set on commands, and on the audit records that a gate writes of its own.
	Gate string `json:"gate,omitempty"`
	// A command has these from its token.
	ID       string `json:"jti,omitempty"`
	Expiry   int64  `json:"exp,omitempty"`
	Proposal string `json:"proposal,omitempty"`
}

// Link is a record's place in its chain.
type Link struct {
	Version  int    `json:"version"`
	Topic    string `json:"topic"`
	Chain    string `json:"chain"`
	Position uint64 `json:"position"`
	// Previous is the hash of the record before.
	Previous string `json:"previous,omitempty"`
	// Only a chain's first record has these. Follows is the writer's last record that is
	// surely in the topic, and Unknown is a later record that may or may not be there.
	Follows *Ref   `json:"follows,omitempty"`
	Unknown *Ref   `json:"unknown,omitempty"`
	Time    string `json:"time"`
	// Sealed says that the record has a seal, which covers its headers. Those of the first release have none.
	Sealed bool `json:"sealed,omitempty"`
	Claims
	// Only a proposal has these.
	For      string     `json:"for,omitempty"`
	Evidence []Evidence `json:"evidence,omitempty"`
}

// Evidence is a read that a proposal rests on.
type Evidence struct {
	Topic string `json:"topic"`
	// Query has the parameters that repeat the read, as_of among them, as a URL has them.
	Query string `json:"query"`
}

// ProposalLink returns the link of a proposal, which is signed as a chain's record is, and belongs to no chain.
func ProposalLink(topic string, claims Claims, command string, evidence []Evidence) []byte {
	link := newLink(topic, claims)
	link.For, link.Evidence = command, evidence
	text, _ := json.Marshal(link) // cannot fail, because a link holds only text and numbers
	return text
}

func newLink(topic string, claims Claims) Link {
	return Link{Version: Version, Topic: topic, Time: block.FormatTime(time.Now().UnixNano()), Sealed: true, Claims: claims}
}

// digest hashes parts, each after its length, so that no bytes can move from one to the next.
func digest(parts ...[]byte) []byte {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		hash.Write(part)
	}
	return hash.Sum(nil)
}

func hashOf(topic string, key, link, body []byte) []byte {
	return digest([]byte("ingestd-chain"), []byte(topic), key, link, body)
}

// Tip is the end of what one writer has written to a topic. A tip that is new or was loaded
// from disk starts a chain of its own, so that a restored data directory never forks a chain.
type Tip struct {
	Last    *Ref `json:"last,omitempty"`
	Unknown *Ref `json:"unknown,omitempty"`
	// continues is set while the next record may extend the chain of Last.
	continues bool
}

// Next returns the link of the next record, and that record's name. The tip moves only with Stored or Unsure.
func (t *Tip) Next(topic, key string, body []byte, claims Claims) (text []byte, ref Ref) {
	link := newLink(topic, claims)
	if t.continues {
		link.Chain, link.Position, link.Previous = t.Last.Chain, t.Last.Position+1, t.Last.Hash
	} else {
		var id [16]byte
		_, _ = rand.Read(id[:]) // never fails
		link.Chain, link.Follows, link.Unknown = hex.EncodeToString(id[:]), t.Last, t.Unknown
	}
	text, _ = json.Marshal(link) // cannot fail, because a link holds only text and numbers
	return text, Ref{link.Chain, link.Position, hex.EncodeToString(hashOf(topic, []byte(key), text, body))}
}

// Stored moves the tip to a record that is surely kept.
func (t *Tip) Stored(ref Ref) { *t = Tip{Last: &ref, continues: true} }

// Unsure ends the chain at a record that may or may not be kept.
func (t *Tip) Unsure(ref Ref) { t.Unknown, t.continues = &ref, false }
