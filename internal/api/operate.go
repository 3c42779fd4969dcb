package api

import (
	"errors"
	"net/http"

	"github.com/ingestd/ingestd/internal/ingest/epicsfeed"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// Status is a daemon's account of itself. Counts are since it started.
type Status struct {
	OK       bool          `json:"ok"`
	Problems []string      `json:"problems"`
	Started  string        `json:"started"`
	Services []string      `json:"services"`
	Kafka    KafkaStatus   `json:"kafka"`
	Spool    SpoolStatus   `json:"spool"`
	Feeds    []FeedStatus  `json:"feeds"`
	Topics   []TopicStatus `json:"topics"`
	Unrouted int64         `json:"unrouted_dead_letters"`
	Reload   *ReloadStatus `json:"last_reload"`
	Hosts    []HostStatus  `json:"hosts,omitempty"`
}

// HostStatus is another daemon that shares a topic with this one.
type HostStatus struct {
	ID       string       `json:"id"`
	Host     string       `json:"host"`
	Services []string     `json:"services"`
	Heard    float64      `json:"heard_seconds_ago"`
	Silent   bool         `json:"silent"`
	Problems []string     `json:"problems"`
	Feeds    []FeedStatus `json:"feeds"`
}

// KafkaStatus is the cluster as the daemon sees it.
type KafkaStatus struct {
	Up       bool     `json:"up"`
	Embedded bool     `json:"embedded"`
	Brokers  []string `json:"brokers"`
}

// SpoolStatus is in bytes. Size includes what is confirmed and kept for its grace.
type SpoolStatus struct {
	Unconfirmed int64 `json:"unconfirmed"`
	Size        int64 `json:"size"`
	MaxSize     int64 `json:"max_size"`
	// FullIn is in seconds, while it is filling.
	FullIn float64 `json:"full_in_seconds,omitempty"`
}

// FeedStatus is one feed.
type FeedStatus struct {
	Name        string             `json:"name"`
	Type        string             `json:"type"`
	Address     string             `json:"address"`
	Connections int64              `json:"connections"`
	Samples     int64              `json:"samples"`
	Rate        float64            `json:"samples_per_second"`
	Lost        int64              `json:"lost"`
	Problem     string             `json:"problem,omitempty"`
	Silent      bool               `json:"silent,omitempty"`
	PVs         []epicsfeed.Status `json:"pvs,omitempty"`
}

// TopicStatus is one topic of samples.
type TopicStatus struct {
	Name        string  `json:"name"`
	Accepted    int64   `json:"accepted"`
	Published   int64   `json:"published"`
	Tiered      int64   `json:"tiered"`
	DeadLetters int64   `json:"dead_letters"`
	SpoolBytes  int64   `json:"spool_bytes"`
	LagRecords  int64   `json:"tiering_lag_records"`
	LagSeconds  float64 `json:"tiering_lag_seconds"`
}

// ReloadStatus is the last SIGHUP.
type ReloadStatus struct {
	Time  string `json:"time"`
	Error string `json:"error,omitempty"`
}

func (s *Server) status(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, s.Daemon.Status())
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

// Topic is one of them.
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
