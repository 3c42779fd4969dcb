package status

import (
	"cmp"
	"math"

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
	m.Metrics.Gauge("kafka_up", "Whether Kafka answered the last check.", flag(m.Kafka.Up))
	m.Metrics.Gauge("reload_refused", "Whether the last reload was refused.", flag(func() bool { return m.Health.Problem("reload") != "" }))
	m.Metrics.Gauge("problems", "The count of this daemon's own problems in its status.", func() float64 { return float64(len(m.Health.Problems())) })
}
