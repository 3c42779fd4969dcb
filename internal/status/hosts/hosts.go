// Package hosts lets daemons that share topics, and each run only some services, know of each other through a topic in Kafka.
//
// No sample depends on it. It is what makes status, flush, audits and the end of a shot reach across hosts.
package hosts

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

const (
	reportEvery = 3 * time.Second
	silentAfter = 4 * reportEvery
	retryEvery  = 250 * time.Millisecond
	forgetAfter = time.Hour
	mostPeers   = 1000
)

// Report is what a daemon says of itself.
type Report struct {
	ID       string   `json:"id"`
	Host     string   `json:"host"`
	Services []string `json:"services"`
	Topics   []string `json:"topics"`
	Problems []string `json:"problems"`
	// Feeds has the feeds as the daemon's status shows them, and Lag is by topic.
	Feeds json.RawMessage `json:"feeds,omitempty"`
	Lag   map[string]Lag  `json:"lag,omitempty"`
	Left  bool            `json:"left,omitempty"`
	// Quiet marks the last report of a daemon that keeps running, but stops reporting because no other daemon needs it.
	Quiet bool `json:"quiet,omitempty"`
	// Expected is the feeds that should deliver in a shot.
	Expected json.RawMessage `json:"expected,omitempty"`
	// Corrections has how many the daemon knows of each machine, for one that cannot ask the cold store.
	Corrections map[string]int `json:"corrections,omitempty"`
	// Held has, by topic, the extent of the samples that have been waiting in the daemon's spool.
	Held map[string]block.Extent `json:"held,omitempty"`
	// Suspect has, by topic, the claims of samples that Kafka may have lost, for a daemon that tiers to audit.
	Suspect map[string][]ledger.Entry `json:"suspect,omitempty"`
	// Asks has, by service, the number of the flush that the daemon waits for. Answers is keyed by asker and service.
	Asks    map[string]int64  `json:"asks,omitempty"`
	Answers map[string]Answer `json:"answers,omitempty"`
}

// Lag is the count of records that wait for tiering, and the age of the oldest.
type Lag struct {
	Records int64   `json:"records"`
	Seconds float64 `json:"seconds"`
}

// Peer is another daemon, as it was last heard.
type Peer struct {
	Report
	Heard  time.Time
	offset int64
}

// Silent reports whether the peer has stopped reporting without notice.
func (p *Peer) Silent() bool { return !p.Left && !p.Quiet && time.Since(p.Heard) > silentAfter }

// Present reports whether the peer still reports, and so can be asked and relied on.
func (p *Peer) Present() bool { return !p.Left && !p.Quiet && !p.Silent() }

// Options wires a network to its daemon.
type Options struct {
	Cluster *kafka.Cluster
	Topic   func() string
	// Describe returns the daemon's own report, and Send publishes one.
	Describe func() Report
	Send     func(context.Context, *Report) error
	// Speaks is set for a daemon that needs other daemons, and so always reports. The rest report only once they have heard
	// such a daemon, or while they ask for a flush.
	Speaks bool
	// Tasks has the flush function of each service that the daemon runs.
	Tasks map[string]func(context.Context) error
}

// Network is safe for concurrent use.
type Network struct {
	Options
	poke chan struct{}

	mu     sync.Mutex
	peers  map[string]*Peer
	asks   map[string]int64
	askers int
	// told is the highest flush number that this daemon has published to Kafka.
	told    int64
	answers map[string]Answer
	// announced is when Kafka took this daemon's first report.
	announced time.Time
	// heardUpTo is the offset after the last report that was read.
	heardUpTo int64
}

// New returns a network that knows nobody yet.
func New(options Options) *Network {
	return &Network{Options: options, poke: make(chan struct{}, 1), peers: map[string]*Peer{}, asks: map[string]int64{}, answers: map[string]Answer{}}
}

// Run listens, reports and answers until ctx ends.
func (n *Network) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { n.speak(ctx) })
	for service, task := range n.Tasks {
		running.Go(func() { n.serve(ctx, service, task) })
	}
	for more := true; more; more = sleep.For(ctx, retryEvery) {
		if err := n.listen(ctx); ctx.Err() == nil {
			slog.Debug("other daemons cannot be heard", "error", err)
		}
	}
}

// Peers returns the daemons that share a topic with this daemon, and were heard within the hour.
func (n *Network) Peers() (peers []Peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.peers, func(_ string, p *Peer) bool { return time.Since(p.Heard) > forgetAfter })
	for _, p := range n.peers {
		if !p.Quiet {
			peers = append(peers, *p)
		}
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.ID, b.ID)) })
	return peers
}

func (n *Network) listen(ctx context.Context) error {
	topic := n.Topic()
	// A follower that starts before its topic exists gets no records for a second, so check for the topic first.
	if _, err := n.Cluster.Partitions(ctx, topic); err != nil {
		return err
	}
	follower, err := n.Cluster.Follow(ctx, map[string]int{topic: 1})
	if err != nil {
		return err
	}
	defer follower.Close()
	if err := n.catchUp(ctx, topic); err != nil {
		return err
	}
	for ctx.Err() == nil && topic == n.Topic() {
		waiting, cancel := context.WithTimeout(ctx, reportEvery)
		records, err := follower.Next(waiting)
		if cancel(); err != nil {
			return err
		}
		for _, r := range records {
			n.hear(r, time.Now(), n.Describe())
			n.mu.Lock()
			n.heardUpTo = max(n.heardUpTo, r.Offset+1)
			n.mu.Unlock()
		}
	}
	return nil
}

func (n *Network) catchUp(ctx context.Context, topic string) error {
	partitions, err := n.Cluster.Partitions(ctx, topic)
	if err != nil {
		return err
	}
	from, err := n.Cluster.OffsetAt(ctx, &partitions[0], time.Now().Add(-forgetAfter))
	if err != nil {
		return err
	}
	latest, own := map[string]*kgo.Record{}, n.Describe()
	next, err := n.Cluster.Scan(ctx, &partitions[0], from, func(r *kgo.Record) error {
		latest[string(r.Key)] = &kgo.Record{Value: slices.Clone(r.Value), Offset: r.Offset, Timestamp: r.Timestamp}
		return nil
	})
	n.mu.Lock()
	for _, p := range n.peers {
		p.offset = -1 // it may be another log by now
	}
	n.mu.Unlock()
	for _, r := range latest {
		n.hear(r, r.Timestamp, own)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.heardUpTo = next
	n.reportSoon()
	return err
}

func (n *Network) hear(r *kgo.Record, at time.Time, own Report) {
	p := &Peer{Heard: at, offset: r.Offset}
	if json.Unmarshal(r.Value, &p.Report) != nil || p.ID == own.ID || !slices.ContainsFunc(p.Topics, func(topic string) bool { return slices.Contains(own.Topics, topic) }) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	known := n.peers[p.ID]
	if known != nil && known.offset > p.offset || known == nil && len(n.peers) >= mostPeers {
		return
	} else if known == nil || !known.Present() {
		n.reportSoon()
	}
	n.peers[p.ID] = p
}

func (n *Network) reportSoon() {
	select {
	case n.poke <- struct{}{}:
	default:
	}
}

func (n *Network) speak(ctx context.Context) {
	spoke := false
	for tick := time.Tick(reportEvery); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-n.poke:
		case <-ctx.Done():
			continue
		}
		report := n.Describe()
		n.mu.Lock()
		report.Asks, report.Answers = maps.Clone(n.asks), maps.Clone(n.answers)
		n.mu.Unlock()
		needed := slices.ContainsFunc(n.Peers(), func(p Peer) bool {
			return p.Present() && (len(p.Asks) > 0 || slices.Contains(p.Services, Ingest) != slices.Contains(p.Services, Tier))
		})
		wanted := n.Speaks || len(report.Asks) > 0 || needed && len(n.Tasks) > 0
		if report.Quiet = !wanted; wanted || spoke {
			spoke = (n.send(ctx, &report, reportEvery) || spoke) && wanted
		}
	}
	if report := n.Describe(); spoke {
		report.Left = true
		n.send(context.WithoutCancel(ctx), &report, 500*time.Millisecond)
	}
}

func (n *Network) send(ctx context.Context, report *Report, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := n.Send(ctx, report)
	if err != nil {
		slog.Debug("other daemons cannot be told", "error", err)
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.told = max(n.told, report.Asks[Ingest], report.Asks[Tier]); n.announced.IsZero() {
		n.announced = time.Now()
	}
	return true
}
