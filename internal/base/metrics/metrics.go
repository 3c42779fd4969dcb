// Package metrics declares everything that a daemon shows to Prometheus.
package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
)

const namespace = "ingestd"

// Metrics is one daemon's instruments. None is ever labelled by key.
type Metrics struct {
	Registry *prometheus.Registry

	Accepted, Published, Tiered, Repeats                 *prometheus.CounterVec
	DeadLetters, Lost                                    *prometheus.CounterVec
	FeedBytes, FeedSamples, Reanchors                    *prometheus.CounterVec
	SpoolSyncs, SpoolDamaged                             *prometheus.CounterVec
	Rewinds, Files, Gaps                                 *prometheus.CounterVec
	RefusedConnections, Decisions                        *prometheus.CounterVec
	Events, RepeatedEvents, Deliveries                   *prometheus.CounterVec
	DroppedDatagrams, Untimed                            *prometheus.CounterVec
	FeedConnections, FeedSilent, LastShot                *prometheus.GaugeVec
	TieringOverdue, TieringLag, TieringAge, TieringSlack *prometheus.GaugeVec
	OpenGaps, GapSamples                                 *prometheus.GaugeVec
	ColdAway, ColdDamaged                                prometheus.Gauge
}

// New returns the instruments on a registry of their own.
func New() *Metrics {
	m := &Metrics{Registry: prometheus.NewRegistry()}
	m.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(m.Registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	m.Accepted = counter("samples_accepted_total", "Samples synced to the spool.", "topic")
	m.Published = counter("samples_published_total", "Samples that Kafka confirmed, resends included.", "topic")
	m.Tiered = counter("samples_tiered_total", "Samples written to Parquet.", "topic")
	m.Repeats = counter("samples_deduplicated_total", "Resent samples that tiering left out.", "topic")
	m.DeadLetters = counter("dead_letters_total", "Inputs set aside in a dead-letter topic.", "topic", "reason")
	m.Lost = counter("samples_lost_total", "Samples that never reached a feed, and samples and dead letters that could not be kept.", "feed", "reason")
	m.FeedBytes = counter("feed_bytes_total", "Bytes read from a feed.", "feed")
	m.FeedSamples = counter("feed_samples_total", "Samples that a feed wrote to the spool.", "feed")
	m.Reanchors = counter("feed_reanchors_total", "Times that a stream drifted past max_skew, and was anchored again or slewed.", "feed")
	m.RefusedConnections = counter("feed_refused_connections_total", "Connections turned away: past limits.connections, or not allowed.", "feed")
	m.DroppedDatagrams = counter("feed_dropped_datagrams_total", "Datagrams that the kernel had no room for.", "feed")
	m.Untimed = counter("feed_untimed_samples_total", "Samples that took their arrival, because their own time was not valid.", "feed")
	m.SpoolSyncs = counter("spool_syncs_total", "Group syncs of a topic's log.", "topic")
	m.SpoolDamaged = counter("spool_damaged_bytes_total", "Bytes of the spool that were missing or failed their checksum.", "topic")
	m.Rewinds = counter("publish_rewinds_total", "Times that Kafka had lost confirmed records, which were then sent again.", "topic")
	m.Files = counter("cold_files_total", "Parquet files written.", "topic")
	m.Gaps = counter("tiering_gaps_total", "Gaps recorded in the cold store.", "topic")
	m.Decisions = counter("gate_decisions_total", "Decisions of the gate on commands.", "topic", "decision")
	m.Events = counter("events_accepted_total", "Events written to the spool.", "topic")
	m.RepeatedEvents = counter("events_repeated_total", "Events left out because their source and id had come before.", "topic")
	m.Deliveries = counter("event_deliveries_total", "What became of a subscription's events.", "subscription", "outcome")
	m.FeedConnections = gauge("feed_connections", "Open connections of a feed.", "feed")
	m.LastShot = gauge("last_shot_verdict", "1 for the verdict on a machine's last ended shot, and 0 for the others.", "machine", "verdict")
	m.FeedSilent = gauge("feed_silent", "Whether a feed is silent against its expect.", "feed")
	m.TieringLag = gauge("tiering_lag_records", "Records in Kafka that are not yet in Parquet.", "topic")
	m.TieringAge = gauge("tiering_lag_seconds", "Age of the oldest record that is not yet in Parquet.", "topic")
	m.TieringOverdue = gauge("tiering_overdue", "Whether records are past their tier_after and not yet in Parquet.", "topic")
	m.TieringSlack = gauge("tiering_margin_seconds", "Time left before Kafka may drop the oldest record that is not yet in Parquet.", "topic")
	m.OpenGaps = gauge("open_gaps", "Gaps that make reads fail, because nobody has accepted them.", "topic")
	m.GapSamples = gauge("open_gap_samples", "Samples that those gaps are known to lack.", "topic")
	m.ColdAway = gauge("cold_away", "Whether the cold store does not answer, or is not the archive in use.").WithLabelValues()
	m.ColdDamaged = gauge("cold_damaged_files", "Cold files that are known to be unreadable.").WithLabelValues()
	return m
}

// Gauge registers a gauge that is computed at each scrape. Its labels come in pairs of a name and a value.
func (m *Metrics) Gauge(name, help string, value func() float64, labels ...string) {
	options := prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help, ConstLabels: prometheus.Labels{}}
	for pair := range slices.Chunk(labels, 2) {
		options.ConstLabels[pair[0]] = pair[1]
	}
	m.Registry.MustRegister(prometheus.NewGaugeFunc(options, value))
}

// Flag returns 1 for true and 0 for false, as a gauge shows them.
func Flag(is bool) float64 {
	if is {
		return 1
	}
	return 0
}

// By adds up the counters or gauges of a vector for each value of one label.
func By(vector prometheus.Collector, label string) map[string]float64 {
	collected := make(chan prometheus.Metric)
	go func() {
		vector.Collect(collected)
		close(collected)
	}()
	sums := map[string]float64{}
	for metric := range collected {
		var sample dto.Metric
		_ = metric.Write(&sample) // counters and gauges always can
		for _, pair := range sample.GetLabel() {
			if pair.GetName() == label {
				sums[pair.GetValue()] += sample.GetCounter().GetValue() + sample.GetGauge().GetValue()
			}
		}
	}
	return sums
}
