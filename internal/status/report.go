// Package status watches a daemon, and gives its account of itself to `ingestd status`, the metrics, the page and other daemons.
package status

import (
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/query/delivery"
)

// Report is a daemon's account of itself. Counts are since it started.
type Report struct {
	OK       bool     `json:"ok"`
	Problems []string `json:"problems"`
	Started  string   `json:"started"`
	// Time is the daemon's clock, which a page goes by.
	Time     string   `json:"time"`
	Services []string `json:"services"`
	Kafka    Kafka    `json:"kafka"`
	Spool    Spool    `json:"spool"`
	Memory   Memory   `json:"memory"`
	Feeds    []Feed   `json:"feeds"`
	Topics   []Topic  `json:"topics"`
	Unrouted int64    `json:"unrouted_dead_letters"`
	Reload   *Reload  `json:"last_reload"`
	// LastShots is empty on a daemon that does not serve reads. A bad verdict is not among the problems.
	LastShots []delivery.LastShot `json:"last_shots"`
	// Gaps has the losses that nobody has accepted.
	Gaps  []loss.Gap    `json:"gaps"`
	Hosts []Host        `json:"hosts,omitempty"`
	Gates []gate.Status `json:"gates,omitempty"`
}

// Host is another daemon that shares a topic with this one.
type Host struct {
	ID       string   `json:"id"`
	Host     string   `json:"host"`
	Services []string `json:"services"`
	Heard    float64  `json:"heard_seconds_ago"`
	Silent   bool     `json:"silent"`
	Problems []string `json:"problems"`
	Feeds    []Feed   `json:"feeds"`
}

// Kafka is the cluster as the daemon sees it.
type Kafka struct {
	Up       bool     `json:"up"`
	Embedded bool     `json:"embedded"`
	Brokers  []string `json:"brokers"`
}

// Spool gives the spool's sizes in bytes. Size includes the confirmed samples that are kept for spool.grace.
type Spool struct {
	Unconfirmed int64 `json:"unconfirmed"`
	Size        int64 `json:"size"`
	MaxSize     int64 `json:"max_size"`
	// FullIn is the seconds until the spool is full. It is set only while the spool is filling.
	FullIn float64 `json:"full_in_seconds,omitempty"`
}

// Memory says what holds the daemon's memory, in bytes.
type Memory struct {
	// Budget is the part of the Limit that is shared out, and Held is how much of that is.
	Limit  int64            `json:"limit"`
	Budget int64            `json:"budget"`
	Held   int64            `json:"held"`
	Uses   []memory.Account `json:"uses"`
	// Scratch is what is on disk because memory has no room for it.
	Scratch int64 `json:"scratch"`
}

// Feed is one feed.
type Feed struct {
	Name        string              `json:"name"`
	Type        string              `json:"type"`
	Address     string              `json:"address"`
	Connections int64               `json:"connections"`
	Samples     int64               `json:"samples"`
	Rate        float64             `json:"samples_per_second"`
	Lost        int64               `json:"lost"`
	Problem     string              `json:"problem,omitempty"`
	Silent      bool                `json:"silent,omitempty"`
	PVs         []ingest.ItemStatus `json:"pvs,omitempty"`
}

// Topic is one topic of samples.
type Topic struct {
	Name        string  `json:"name"`
	Accepted    int64   `json:"accepted"`
	Published   int64   `json:"published"`
	Tiered      int64   `json:"tiered"`
	DeadLetters int64   `json:"dead_letters"`
	SpoolBytes  int64   `json:"spool_bytes"`
	LagRecords  int64   `json:"tiering_lag_records"`
	LagSeconds  float64 `json:"tiering_lag_seconds"`
}

// Reload is the time and outcome of the last reload of the config.
type Reload struct {
	Time  string `json:"time"`
	Error string `json:"error,omitempty"`
}
