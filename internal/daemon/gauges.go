package daemon

import (
	"cmp"
	"math"

	"github.com/ingestd/ingestd/internal/base/metrics"
)

// addGauges registers those that are worked out at each scrape.
func (d *Daemon) addGauges() {
	flag := func(is func() bool) func() float64 {
		return func() float64 { return metrics.Flag(is()) }
	}
	m := d.metrics
	m.Gauge("spool_bytes", "Bytes in the spool that Kafka has not confirmed.", func() float64 { return float64(d.spool.Unconfirmed()) })
	m.Gauge("spool_size_bytes", "Bytes of the spool on disk, confirmed ones included.", func() float64 { return float64(d.spool.Size()) })
	m.Gauge("spool_max_bytes", "The configured spool.max_size.", func() float64 { return float64(d.startup.Spool.MaxSize) })
	m.Gauge("spool_full", "Whether the spool is nearly full, or has just turned samples away.", flag(d.spoolFull))
	m.Gauge("spool_full_in_seconds", "When the spool will be full at its present rate; infinite while it is not filling.", func() float64 {
		return cmp.Or(d.fullIn().Seconds(), math.Inf(1))
	})
	m.Gauge("kafka_up", "Whether Kafka answered the last check.", flag(d.provisioner.Up))
	m.Gauge("reload_refused", "Whether the last reload was refused.", flag(func() bool { return d.health.Problem("reload") != "" }))
	m.Gauge("problems", "The count of this daemon's own problems in its status.", func() float64 { return float64(len(d.health.Problems())) })
}
