package api

import (
	"bytes"
	"encoding/json"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/record"
	"github.com/ingestd/ingestd/internal/sequence"
	"github.com/ingestd/ingestd/internal/topology"
)

// shownRecord is a record whose value is JSON, as a line of an answer.
type shownRecord struct {
	Topic     string            `json:"topic"`
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Time      string            `json:"time"`
	Key       string            `json:"key"`
	Headers   map[string]string `json:"headers"`
	Value     any               `json:"value"`
}

func showRecord(r *kgo.Record) shownRecord {
	shown := shownRecord{r.Topic, r.Partition, r.Offset, block.FormatTime(r.Timestamp.UnixNano()), string(r.Key), map[string]string{}, string(r.Value)}
	for _, header := range r.Headers {
		shown.Headers[header.Key] = string(header.Value)
	}
	if json.Valid(r.Value) {
		shown.Value = json.RawMessage(bytes.ToValidUTF8(r.Value, []byte("\uFFFD")))
	}
	return shown
}

// listRecords streams a topic that holds documents and not samples, partition by partition, without the repeats of a resend.
func (s *Server) listRecords(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.topicOf(r)
	if err != nil {
		return err
	} else if topic.Class.HasSamples() || topic.Class == topology.DeadLetter {
		return failf(http.StatusBadRequest, "%s is of the class %s: use /v1/samples, /v1/state or /v1/dlq", topic.Name, topic.Class)
	}
	from := new(int64)
	if text := r.URL.Query().Get("from"); text != "" {
		if from, err = ParseMoment(text); err != nil {
			return failf(http.StatusBadRequest, "from: %w", err)
		}
	}
	s.Daemon.Settle(r.Context(), topic.Name)
	partitions, err := s.Cluster.Partitions(r.Context(), topic.Name)
	if err != nil {
		return err
	}
	offsets, err := s.Cluster.OffsetsAt(r.Context(), partitions, time.Unix(0, max(*from, 0)))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	for i := range partitions {
		seen := sequence.Set{}
		_, err := s.Cluster.Scan(r.Context(), &partitions[i], max(offsets[i], partitions[i].Start), func(each *kgo.Record) error {
			stamp, err := record.ReadStamp(each)
			if err == nil && stamp.Numbers.Len() > 0 && seen.Contains(stamp.Source, stamp.Numbers) {
				return nil
			}
			seen.Add(stamp.Source, stamp.Numbers)
			return lines.Encode(showRecord(each))
		})
		if err != nil {
			panic(http.ErrAbortHandler) // breaks the connection, so that a part is not taken for the whole
		}
	}
	return nil
}
