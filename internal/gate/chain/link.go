// Package chain hash-chains and signs command and audit records, and checks them. docs/formats.md has the format.
package chain

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// Version is the format of links and heads.
const Version = 1

// Headers of a chained record.
const (
	LinkHeader      = "ingestd-link"
	signerHeader    = "ingestd-signer"
	sentHeader      = "ingestd-sent"
	signatureHeader = "ingestd-signature"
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
	Claims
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
	link := Link{Version: Version, Topic: topic, Time: block.FormatTime(time.Now().UnixNano()), Claims: claims}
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

// Signer signs records as they are sent. Each sending has a time of its own under the
// signature, which tells a resend after a fault from a copy that someone else made.
type Signer struct {
	Key ed25519.PrivateKey

	mu   sync.Mutex
	sent int64
}

// Public returns the key that checks the signatures.
func (s *Signer) Public() ed25519.PublicKey { return s.Key.Public().(ed25519.PublicKey) }

// Sign adds the signature to a record of a topic, if that has a link.
func (s *Signer) Sign(topic string, r *kgo.Record) {
	link := record.Header(r, LinkHeader)
	if link == "" {
		return
	}
	s.mu.Lock()
	s.sent = max(s.sent+1, time.Now().UnixNano())
	sent := strconv.AppendInt(nil, s.sent, 10)
	s.mu.Unlock()
	signature := ed25519.Sign(s.Key, append(hashOf(topic, r.Key, []byte(link), r.Value), sent...))
	r.Headers = append(r.Headers,
		kgo.RecordHeader{Key: signerHeader, Value: []byte(KeyID(s.Public()))},
		kgo.RecordHeader{Key: sentHeader, Value: sent},
		kgo.RecordHeader{Key: signatureHeader, Value: base64.StdEncoding.AppendEncode(nil, signature)})
}

// ReadLink returns a record's link, unchecked.
func ReadLink(r *kgo.Record) (link Link, err error) {
	err = json.Unmarshal([]byte(record.Header(r, LinkHeader)), &link)
	return link, err
}

// signed is a record whose signature holds.
type signed struct {
	Link
	ref  Ref
	sent int64
}

// These errors say why a record belongs to none of its topic's chains.
var (
	errInserted = errors.New("inserted")
	errChanged  = errors.New("changed")
	errCopied   = errors.New("copied")
)

// check returns what the record claims to be, even with an error.
func (t Trusted) check(topic string, r *kgo.Record) (s signed, err error) {
	if s.Link, err = ReadLink(r); err != nil {
		return s, fmt.Errorf("%w: the record has no valid ingestd-link header, so it belongs to no chain", errInserted)
	}
	hash := hashOf(s.Topic, r.Key, []byte(record.Header(r, LinkHeader)), r.Value)
	s.ref = Ref{s.Chain, s.Position, hex.EncodeToString(hash)}
	sent, signer := record.Header(r, sentHeader), record.Header(r, signerHeader)
	s.sent, _ = strconv.ParseInt(sent, 10, 64)                                         // the signature covers its text
	signature, _ := base64.StdEncoding.DecodeString(record.Header(r, signatureHeader)) // a wrong one fails below
	switch {
	case t[signer] == nil:
		return s, fmt.Errorf("%w: it is signed by no trusted key (it names %.32q)", errInserted, signer)
	case !ed25519.Verify(t[signer], append(hash, sent...), signature):
		return s, fmt.Errorf("%w: its key, link or body is not what was signed as %s", errChanged, s.ref)
	case s.Version > Version:
		return s, formatversion.Newer("its link", s.Version, Version)
	case s.Topic != topic:
		return s, fmt.Errorf("%w: it was signed for %s", errCopied, s.Topic)
	}
	return s, nil
}
