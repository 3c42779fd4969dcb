package status

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/provision"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/status/hosts"
	"github.com/ingestd/ingestd/internal/topology"
)

// Options is the parts of a daemon that a monitor looks at.
type Options struct {
	ID       string
	Services []string
	Brokers  []string
	// HTTPAddress is where the routes listen.
	HTTPAddress string

	Health   *health.Board
	Metrics  *metrics.Metrics
	Spool    *spool.Spool
	Kafka    *provision.Provisioner
	Survey   *loss.Survey
	Scratch  *scratch.Space
	Topology func() *topology.Topology
	Timeline func(machine string) *shot.Timeline
	// Holdup returns why senders are being slowed or turned away, or nil.
	Holdup func() error
	Feeds  func() []WatchedFeed
	// FeedChanged is called with the reason when a feed's sender is lost, and with nil when it is back.
	FeedChanged func(name string, lost error)
	// Expected returns what this daemon's feeds should deliver in a shot, for the other daemons.
	Expected func() any
	// LastShots returns the cached verdict on each machine's last shot.
	LastShots func() []delivery.LastShot
}

// Monitor is safe for concurrent use, but only one goroutine may call Watch.
type Monitor struct {
	Options
	// Network must be set before the monitor is used. It takes its own reports from Describe and AddFigures.
	Network *hosts.Network

	started    time.Time
	lastReload atomic.Pointer[Reload]
	presences  map[string]*presence // by feed
	rates      rates
	forecast   forecast
	// lossesWatched is when Watch last looked for losses.
	lossesWatched time.Time
	// handingOver has the claims that this daemon is asking another to audit, by topic.
	handingOver atomic.Pointer[map[string][]ledger.Entry]

	losses sync.Mutex
	// reported has the subjects of the problems that watchLosses last found.
	reported []string
}

// New returns a monitor, and registers its gauges.
func New(options Options) *Monitor {
	m := &Monitor{Options: options, started: time.Now()}
	m.addGauges()
	return m
}

func (m *Monitor) runs(service string) bool { return slices.Contains(m.Services, service) }

// Watch updates the figures that need regular measurements, and so cannot be computed on request. It is called once a
// second.
func (m *Monitor) Watch(context.Context) {
	m.watchSpool()
	m.Health.Report("memory", m.Scratch.Budget.Overdrawn())
	m.Health.Report("other daemons", m.Untiered())
	m.watchFeeds()
	// With thousands of topics, looking at each every second would be most of an idle daemon's work. A report always looks.
	const perTopic = 2 * time.Millisecond
	if time.Since(m.lossesWatched) > perTopic*time.Duration(len(m.Topology().Topics())) {
		m.watchLosses()
		m.lossesWatched = time.Now()
	}
	m.rates.note(metrics.By(m.Metrics.FeedSamples, "feed"))
}

// Reloaded notes how a reload of the config went.
func (m *Monitor) Reloaded(err error) {
	outcome := &Reload{Time: block.FormatTime(time.Now().UnixNano())}
	if err != nil {
		outcome.Error = err.Error()
		err = fmt.Errorf("refused, and the config from before still runs; mend the file and reload again: %w", err)
	}
	m.Health.Report("reload", err)
	m.lastReload.Store(outcome)
}

// Report returns the daemon's account of itself.
func (m *Monitor) Report() *Report {
	m.Health.Report(health.Spool, m.spoolProblem())
	gaps := m.watchLosses()
	report := &Report{
		Problems:  m.Health.Problems(),
		Started:   block.FormatTime(m.started.UnixNano()),
		Time:      block.FormatTime(time.Now().UnixNano()),
		Services:  m.Services,
		Kafka:     Kafka{Up: m.Kafka.Up(), Embedded: m.Kafka.Embedded(), Brokers: m.Brokers},
		Spool:     Spool{Unconfirmed: m.Spool.Unconfirmed(), Size: m.Spool.Size(), MaxSize: m.Spool.MaxSize, FullIn: m.fullIn().Seconds()},
		Memory:    m.memory(),
		Feeds:     m.feeds(),
		Topics:    m.topics(),
		Unrouted:  int64(metrics.By(m.Metrics.DeadLetters, "topic")["unrouted"]),
		Reload:    m.lastReload.Load(),
		Gaps:      gaps,
		LastShots: m.LastShots(),
	}
	m.addHosts(report)
	report.OK = len(report.Problems) == 0
	return report
}

func (m *Monitor) memory() Memory {
	budget := m.Scratch.Budget
	report := Memory{Limit: int64(budget.Limit), Budget: budget.Capacity(), Scratch: m.Scratch.OnDisk()}
	for _, use := range memory.Uses {
		account := budget.Account(use)
		report.Uses, report.Held = append(report.Uses, account), report.Held+account.Bytes
	}
	return report
}

func (m *Monitor) topics() []Topic {
	byTopic := func(vector prometheus.Collector) map[string]float64 { return metrics.By(vector, "topic") }
	accepted, published, tiered := byTopic(m.Metrics.Accepted), byTopic(m.Metrics.Published), byTopic(m.Metrics.Tiered)
	letters, lag, age := byTopic(m.Metrics.DeadLetters), byTopic(m.Metrics.TieringLag), byTopic(m.Metrics.TieringAge)
	topics := []Topic{}
	for _, topic := range m.Topology().Topics() {
		if name := topic.Name; topic.Fed() {
			topics = append(topics, Topic{
				Name: name, Accepted: int64(accepted[name]), Published: int64(published[name]), Tiered: int64(tiered[name]),
				DeadLetters: int64(letters[name]), SpoolBytes: m.Spool.Log(name).Unconfirmed(),
				LagRecords: int64(lag[name]), LagSeconds: age[name],
			})
		}
	}
	return topics
}

func (m *Monitor) feeds() []Feed {
	feeds := []Feed{}
	for _, watched := range m.Feeds() {
		silence := m.Health.Problem("silence of feed " + watched.Name)
		feed := Feed{
			Name: watched.Name, Type: watched.Type, Address: watched.Address,
			Problem: cmp.Or(silence, m.Health.Problem("feed "+watched.Name), m.Health.Problem("timing of feed "+watched.Name)), Silent: silence != "",
		}
		if watched.PVs != nil {
			feed.PVs = watched.PVs()
		}
		feeds = append(feeds, feed)
	}
	if m.runs(hosts.Ingest) {
		feeds = append(feeds, Feed{Name: record.HTTPFeed, Type: "http", Address: m.HTTPAddress})
	}
	byFeed := func(vector prometheus.Collector) map[string]float64 { return metrics.By(vector, "feed") }
	connections, samples, lost := byFeed(m.Metrics.FeedConnections), byFeed(m.Metrics.FeedSamples), byFeed(m.Metrics.Lost)
	for i := range feeds {
		f := &feeds[i]
		f.Connections, f.Samples, f.Lost = int64(connections[f.Name]), int64(samples[f.Name]), int64(lost[f.Name])
		f.Rate = m.rates.of(f.Name, samples[f.Name])
	}
	return feeds
}
