package api

import (
	"errors"
	"net/http"
	"slices"

	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

func (s *Server) status(w http.ResponseWriter, r *http.Request) error {
	report := s.Daemon.Status()
	report.LastShots = slices.DeleteFunc(report.LastShots, func(last delivery.LastShot) bool {
		shots, err := s.topology().Shots(last.Machine)
		return err != nil || !callerOf(r).May(access.Read, shots)
	})
	return reply(w, http.StatusOK, report)
}

func (s *Server) flush(w http.ResponseWriter, r *http.Request) error {
	return noContent(w, s.Daemon.Flush(r.Context()))
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) error {
	if !s.Daemon.Ready() {
		return errors.New("the daemon is stopping")
	}
	return say("ready\n")(w, r)
}

// Topology is every topic, as the routes show them.
type Topology struct {
	Machines []string `json:"machines"`
	Topics   []Topic  `json:"topics"`
	// Closed names the topics that the caller may not read.
	Closed []string `json:"closed,omitempty"`
}

// Topic is one topic, as the routes show it.
type Topic struct {
	Name       string            `json:"name"`
	Original   string            `json:"original_name,omitempty"`
	Naming     string            `json:"naming,omitempty"`
	Class      topology.Class    `json:"class"`
	Key        string            `json:"key,omitempty"`
	Labels     []string          `json:"labels,omitempty"`
	Fields     []topology.Field  `json:"fields,omitempty"`
	Counts     bool              `json:"counts,omitempty"`
	Aliases    []string          `json:"aliases,omitempty"`
	Ignore     []string          `json:"ignore,omitempty"`
	Partitions int               `json:"partitions"`
	Retention  string            `json:"retention"`
	Policy     string            `json:"policy"`
	Kafka      map[string]string `json:"kafka_config"`
	Tiered     bool              `json:"tiered"`
}

func (s *Server) describeTopology(w http.ResponseWriter, r *http.Request) error {
	described := Describe(s.topology())
	for _, topic := range s.topology().Topics() {
		if !callerOf(r).May(access.Read, topic) {
			described.Closed = append(described.Closed, topic.Name)
		}
	}
	return reply(w, http.StatusOK, described)
}

// Describe returns a topology as the routes show it.
func Describe(declared *topology.Topology) Topology {
	var topics []Topic
	for _, t := range declared.Topics() {
		topics = append(topics, Topic{
			t.Name, t.Original, t.Naming, t.Class, t.Key, t.Labels, t.Fields, t.Counts, t.Aliases, t.Ignore, t.Partitions, t.Kept(), t.Policy(), t.KafkaConfig(), t.Tiered(),
		})
	}
	return Topology{Machines: append([]string{}, declared.Machines()...), Topics: topics}
}
