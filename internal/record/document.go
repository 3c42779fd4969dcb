package record

import (
	"encoding/json"
	"maps"

	"github.com/ingestd/ingestd/internal/spool"
)

// Headers of a proposal.
const (
	ProposalHeader  = "ingestd-proposal"
	PrincipalHeader = "ingestd-principal"
)

// JSONDraft returns the spool's entry for a record whose value is a JSON document.
func JSONDraft(key string, partition int32, body []byte, headers map[string]string) *spool.Draft {
	all := map[string]string{ContentTypeHeader: JSON}
	maps.Copy(all, headers)
	meta, _ := json.Marshal(all) // strings always marshal
	return &spool.Draft{Kind: spool.Record, Partition: partition, Samples: 1, Key: key, Meta: meta, Value: body}
}
