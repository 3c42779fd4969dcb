package chain

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The kinds of decision. Every intent is followed by issued, not_sent or unknown.
const (
	Intended = "intent"
	Issued   = "issued"
	NotSent  = "not_sent"
	Unknown  = "unknown"
	Refused  = "refused"
	// Declined is of a proposal, and Reported has what an actuator did with a command.
	Declined = "declined"
	Reported = "reported"
)

// Decision is the body of a gate's audit record. It has a token's hash, and never the token.
type Decision struct {
	Time      string `json:"time"`
	Kind      string `json:"decision"`
	Reason    string `json:"reason,omitempty"`
	Gate      string `json:"gate"`
	Principal string `json:"principal"`
	Topic     string `json:"topic"`
	Key       string `json:"key"`
	BodyHash  string `json:"body_sha256,omitempty"`
	TokenHash string `json:"token_sha256,omitempty"`
	// The token's claims, and the id of the key that signed it, are recorded only if its signature is valid.
	ID       string `json:"jti,omitempty"`
	Expiry   int64  `json:"exp,omitempty"`
	Proposal string `json:"proposal,omitempty"`
	Issuer   string `json:"iss,omitempty"`
	TokenKey string `json:"token_key,omitempty"`

	// TokenProof is in an intent. It is a hash that only a holder of the token can make.
	TokenProof string `json:"token_proof,omitempty"`
	// Cited is the proposal, which Kafka does not keep for ever. An intent has it, and so does the decision to decline it.
	Cited json.RawMessage `json:"cited,omitempty"`

	Command *Ref   `json:"command,omitempty"`
	Offset  *int64 `json:"offset,omitempty"`
	// Outcome is what an actuator reported.
	Outcome string `json:"outcome,omitempty"`
	// Omitted counts the principal's forbidden commands that got no audit record since the last one that did.
	Omitted int `json:"omitted,omitempty"`
}

// ReadDecision returns that of an audit record whose link names a gate, unchecked. What a caller added to the topic is none.
func ReadDecision(r *kgo.Record) (d Decision, ofGate bool) {
	link, err := ReadLink(r)
	return d, err == nil && link.Gate != "" && json.Unmarshal(r.Value, &d) == nil
}
