package status

import (
	"cmp"
	"math"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/metrics"
)

// addGauges registers the gauges that are computed at each scrape.
func (m *Monitor) addGauges() {
	flag := func(is func() bool) func() float64 {
		return func() float64 { return metrics.Flag(is()) }
	}
	m.Metrics.Gauge("spool_bytes", "Bytes in the spool that Kafka has not confirmed.", func() float64 { return float64(m.Spool.Unconfirmed()) })
	m.Metrics.Gauge("spool_size_bytes", "Bytes of the spool on disk, confirmed ones included.", func() float64 { return float64(m.Spool.Size()) })
	m.Metrics.Gauge("spool_max_bytes", "The configured spool.max_size.", func() float64 { return float64(m.Spool.MaxSize) })
	m.Metrics.Gauge("spool_full", "Whether the spool is nearly full, or has just turned samples away.", flag(m.spoolFull))
	m.Metrics.Gauge("spool_full_in_seconds", "When the spool will be full at its present rate; infinite while it is not filling.", func() float64 {
		return cmp.Or(m.fullIn().Seconds(), math.Inf(1))
	})
	m.addMemoryGauges()
	m.Metrics.Gauge("kafka_up", "Whether Kafka answered the last check.", flag(m.Kafka.Up))
	m.Metrics.Gauge("reload_refused", "Whether the last reload was refused.", flag(func() bool { return m.Health.Problem("reload") != "" }))
	m.Metrics.Gauge("problems", "The count of this daemon's own problems in its status.", func() float64 { return float64(len(m.Health.Problems())) })
}

func (m *Monitor) addMemoryGauges() {
	budget := m.Scratch.Budget
	m.Metrics.Gauge("memory_limit_bytes", "The configured limits.memory.", func() float64 { return float64(budget.Limit) })
	m.Metrics.Gauge("memory_budget_bytes", "The part of limits.memory that is shared out.", func() float64 { return float64(budget.Capacity()) })
	m.Metrics.Gauge("scratch_bytes", "Bytes that are on disk because memory has no room for them.", func() float64 { return float64(m.Scratch.OnDisk()) })
	for _, use := range memory.Uses {
		m.Metrics.Gauge("memory_held_bytes", "What a use holds of the budget.", func() float64 { return float64(budget.Account(use).Bytes) }, "use", string(use))
		m.Metrics.Gauge("memory_waiting", "Pieces of work that wait for memory.", func() float64 { return float64(budget.Account(use).Waiting) }, "use", string(use))
	}
}
