package record

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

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

// HeadersWith returns the headers of a record that has some of its own, which may give its content type.
func (s Stamp) HeadersWith(own map[string]string) []kgo.RecordHeader {
	headers := s.Headers(cmp.Or(own[ContentTypeHeader], "application/octet-stream"))
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if name != ContentTypeHeader {
			headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte(own[name])})
		}
	}
	return headers
}
