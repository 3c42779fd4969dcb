package api

import (
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/tail"
	"github.com/ingestd/ingestd/internal/topology"
)

// listRecords streams a topic that holds documents and not samples, partition by partition.
func (s *Server) listRecords(w http.ResponseWriter, r *http.Request) error {
	topic, err := s.topicOf(r)
	if err != nil {
		return err
	} else if topic.Class.HasSamples() || topic.Class == topology.DeadLetter {
		return failf(http.StatusBadRequest, "%s is of the class %s: use /v1/samples, /v1/state or /v1/dlq", topic.Name, topic.Class)
	}
	from := new(int64)
	if text := r.URL.Query().Get("from"); text != "" {
		if from, err = query.ParseMoment(text); err != nil {
			return failf(http.StatusBadRequest, "from: %w", err)
		}
	}
	s.Daemon.Settle(r.Context(), topic.Name)
	partitions, err := s.Cluster.Partitions(r.Context(), topic.Name)
	if err != nil {
		return err
	}
	if err := s.Cluster.SkipTo(r.Context(), partitions, time.Unix(0, *from)); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/jsonl")
	if err := s.Cluster.ScanAll(r.Context(), partitions, s.newPrinter(w, r).PrintDocument); err != nil {
		panic(http.ErrAbortHandler) // breaks the connection, so that a part is not taken for the whole
	}
	return nil
}

func (s *Server) newPrinter(w http.ResponseWriter, r *http.Request) *tail.Printer {
	printer, check := tail.NewPrinter(w), s.Lineage.Checker(r.Context())
	printer.FalseStamp = func(each *kgo.Record) {
		s.Health.Report(record.FalseStamps(each.Topic, each.Partition, each.Offset))
	}
	printer.Author = func(each *kgo.Record) (string, bool) {
		link, signed := check(each)
		return link.Principal, signed
	}
	return printer
}
