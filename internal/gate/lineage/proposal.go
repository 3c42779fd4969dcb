// Package lineage reads proposals, commands and audit records together, and tells why something was done.
// It believes only what a trusted daemon has signed.
package lineage

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"encoding/json"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// Proposal is what a program suggests, as the daemon that took it vouches for it.
type Proposal struct {
	ID     string `json:"id"`
	Key    string `json:"key"`
	Author string `json:"author"`
	Time   string `json:"time"`
	// Expires is the time after which no token can cite it.
	Expires string `json:"expires"`
	// For, if set, is the key of the one command that a token may cite it for. That command's body must be the proposal's.
	For      string           `json:"for,omitempty"`
	Evidence []chain.Evidence `json:"evidence"`
	// Body is text, so that a copy keeps its bytes.
	Body string `json:"body"`
}

// Expired reports whether the proposal can no longer be granted.
func (p *Proposal) Expired() bool {
	expires, _ := block.ParseTime(p.Expires) // a daemon wrote it
	return time.Now().UnixNano() >= expires
}

var idEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// newID starts with the time, so that a proposal can be found without reading all that came before it.
func newID(now time.Time) string {
	const timeBytes = 5
	id := make([]byte, 16)
	copy(id, binary.BigEndian.AppendUint64(nil, uint64(now.Unix()))[8-timeBytes:])
	_, _ = rand.Read(id[timeBytes:]) // never fails
	return idEncoding.EncodeToString(id)
}

// timeOf returns when a proposal was made, if a daemon can have made that id.
func timeOf(id string) (made time.Time, valid bool) {
	decoded, err := idEncoding.DecodeString(id)
	if err != nil || len(decoded) != 16 {
		return made, false
	}
	made = time.Unix(int64(binary.BigEndian.Uint64(decoded)>>24), 0)
	return made, time.Until(made) < clockSlack
}

// Draft gives a proposal its id, and returns its entry for the spool. The publisher signs that.
func (p *Proposal) Draft(topic *topology.Topic, life time.Duration) *spool.Draft {
	now := time.Now()
	p.ID = newID(now)
	claims := chain.Claims{Principal: p.Author, Proposal: p.ID, Expiry: now.Add(life + time.Second - 1).Unix()}
	link := chain.ProposalLink(topic.Name, claims, p.For, p.Evidence)
	return record.JSONDraft(p.Key, kafka.PartitionOf(p.Key, topic.Partitions), []byte(p.Body),
		map[string]string{record.ProposalHeader: p.ID, record.PrincipalHeader: p.Author, chain.LinkHeader: string(link)})
}

func proposalOf(r *kgo.Record, s *chain.Signed) *Proposal {
	return &Proposal{
		ID: s.Proposal, Key: string(r.Key), Author: s.Principal, Time: s.Time, Expires: block.FormatTime(s.Expiry * 1e9),
		For: s.For, Evidence: append([]chain.Evidence{}, s.Evidence...), Body: string(r.Value),
	}
}

// Copy returns the proposal as an audit record keeps it. A long body is left out, so that the record fits.
func (p *Proposal) Copy() json.RawMessage {
	const longest = 128 << 10 // escaping can make it six times as long
	copied := *p
	if len(p.Body) > longest {
		copied.Body = ""
	}
	text, _ := json.Marshal(&copied) // it holds only text
	return text
}
