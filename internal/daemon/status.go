package daemon

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/config"
)

// Status returns the daemon's account of itself.
func (d *Daemon) Status() *api.Status {
	d.health.Report(health.Spool, d.spoolProblem())
	status := &api.Status{
		Problems: d.health.Problems(),
		Started:  block.FormatTime(d.started.UnixNano()),
		Services: d.startup.Services,
		Kafka:    api.KafkaStatus{Up: d.provisioner.Up(), Embedded: d.provisioner.Embedded(), Brokers: d.brokers},
		Spool:    api.SpoolStatus{Unconfirmed: d.spool.Unconfirmed(), Size: d.spool.Size(), MaxSize: d.startup.Spool.MaxSize, FullIn: d.fullIn().Seconds()},
		Feeds:    d.feedStatuses(),
		Topics:   []api.TopicStatus{},
		Reload:   d.lastReload.Load(),
	}
	m := d.metrics
	accepted, published, tiered := metrics.By(m.Accepted, "topic"), metrics.By(m.Published, "topic"), metrics.By(m.Tiered, "topic")
	letters, lag, age := metrics.By(m.DeadLetters, "topic"), metrics.By(m.TieringLag, "topic"), metrics.By(m.TieringAge, "topic")
	for _, topic := range d.topology().Topics() {
		if name := topic.Name; topic.Fed() {
			status.Topics = append(status.Topics, api.TopicStatus{
				Name: name, Accepted: int64(accepted[name]), Published: int64(published[name]), Tiered: int64(tiered[name]),
				DeadLetters: int64(letters[name]), SpoolBytes: d.pipe(name).log.Unconfirmed(),
				LagRecords: int64(lag[name]), LagSeconds: age[name],
			})
		}
	}
	status.Unrouted = int64(letters["unrouted"])
	d.addHosts(status)
	status.OK = len(status.Problems) == 0
	return status
}

func (d *Daemon) feedStatuses() []api.FeedStatus {
	statuses := []api.FeedStatus{}
	for _, f := range d.feeds.all() {
		status := api.FeedStatus{Name: f.Name, Type: f.Type, Address: f.address()}
		silence := d.health.Problem("silence of feed " + f.Name)
		if status.Problem, status.Silent = cmp.Or(silence, d.health.Problem("feed "+f.Name)), silence != ""; f.epics != nil {
			status.PVs = f.epics.Statuses()
		}
		statuses = append(statuses, status)
	}
	if d.startup.Runs(config.Ingest) {
		statuses = append(statuses, api.FeedStatus{Name: api.Feed, Type: "http", Address: d.http.listener.Addr().String()})
	}
	m := d.metrics
	connections, samples, lost := metrics.By(m.FeedConnections, "feed"), metrics.By(m.FeedSamples, "feed"), metrics.By(m.Lost, "feed")
	for i := range statuses {
		f := &statuses[i]
		f.Connections, f.Samples, f.Lost = int64(connections[f.Name]), int64(samples[f.Name]), int64(lost[f.Name])
		f.Rate = d.rates.of(f.Name, samples[f.Name])
	}
	return statuses
}

// watch keeps up what status and the metrics cannot work out when asked.
func (d *Daemon) watch(context.Context) {
	d.watchSpool()
	d.health.Report("other daemons", d.untiered())
	d.watchFeeds()
	d.rates.note(metrics.By(d.metrics.FeedSamples, "feed"))
}

// rates holds each feed's count of samples at the last few seconds.
type rates struct {
	mu     sync.Mutex
	counts []counts
}

type counts struct {
	at     time.Time
	byFeed map[string]float64
}

func (r *rates) note(byFeed map[string]float64) {
	const kept = 5
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts = append(r.counts[max(len(r.counts)+1-kept, 0):], counts{time.Now(), byFeed})
}

func (r *rates) of(feed string, count float64) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.counts) == 0 {
		return 0
	}
	return (count - r.counts[0].byFeed[feed]) / max(time.Since(r.counts[0].at).Seconds(), 1)
}
