// Package daemon wires the stages together. It starts sinks first, and stops feeds first.
package daemon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/corrections"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/scratch"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/eventfeed"
	"github.com/ingestd/ingestd/internal/ingest/idempotency"
	"github.com/ingestd/ingestd/internal/ingest/replay"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/embedded"
	"github.com/ingestd/ingestd/internal/kafka/provision"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/publish"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/query/delivery"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/status"
	"github.com/ingestd/ingestd/internal/status/hosts"
	"github.com/ingestd/ingestd/internal/tiering"
	"github.com/ingestd/ingestd/internal/tiering/retention"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// With the feeds' drain and the broker's stop, this keeps a shutdown under ten seconds.
const lastPublishing = 3 * time.Second

// Daemon is a running ingestd.
type Daemon struct {
	startup    config.Startup
	id, file   string
	brokers    []string
	rules      atomic.Pointer[ingest.Rules]
	declared   atomic.Pointer[[]config.Feed]
	principals atomic.Pointer[access.Table]

	health      health.Board
	metrics     *metrics.Metrics
	memory      *memory.Budget
	feedBuffers *memory.Hold
	scratch     *scratch.Space
	bookmarks   jsonfile.Folder
	spool       *spool.Spool
	letters     *deadletter.Writer
	shots       *shot.Registry
	intake      *ingest.Intake
	cluster     *kafka.Cluster
	provisioner *provision.Provisioner
	identity    *kafka.Identity
	ledger      *ledger.Ledger
	archive     *archive.Archive
	notes       *notes.Book
	corrections *corrections.Books
	catalogues  *catalogue.Catalogues
	survey      *loss.Survey
	coldShots   sync.Map // has the machines whose shots have been read from the archive
	queries     *query.Engine
	deliveries  *delivery.Reporter
	expected    atomic.Pointer[notes.Note] // the feeds that this daemon declares
	monitor     *status.Monitor
	network     *hosts.Network
	tierer      *tiering.Tierer
	janitor     *retention.Janitor
	registry    *schemaregistry.Registry
	chains      chains
	receipts    *idempotency.Books
	replays     *replay.Journal
	events      *eventfeed.Feed
	dispatcher  *events.Dispatcher
	pipes       sync.Map // by topic name
	pace        publish.Pace
	// stateTopics counts those whose keepers run.
	stateTopics atomic.Int64
	feeds       feeds
	http        *httpServer

	stages    *group
	closers   []func() error // run in reverse, once the stages have stopped
	accepted  atomic.Int64   // samples, of all topics
	stopping  atomic.Bool
	reloading sync.Mutex
}

// Start returns once feeds are accepted, with or without Kafka. Ctx only bounds the start.
func Start(ctx context.Context, c *config.Config) (*Daemon, error) {
	d := &Daemon{startup: c.Startup, file: c.File, metrics: metrics.New(), stages: newGroup()}
	d.memory = memory.New(c.Memory)
	d.feedBuffers, d.scratch = d.memory.Lasting(memory.Digitizers), &scratch.Space{Folder: c.DataDir, Budget: d.memory}
	d.feedBuffers.Resize(c.FeedBuffers())
	d.rules.Store(c.Rules)
	d.principals.Store(c.Principals)
	d.declared.Store(&c.Feeds)
	if err := d.start(ctx, c); err != nil {
		d.feeds.stop()
		return nil, errors.Join(err, d.close())
	}
	slog.Info("ready", "url", d.URL(), "brokers", d.brokers, "data_dir", c.DataDir, "cold", c.Cold.String())
	return d, nil
}

func (d *Daemon) start(ctx context.Context, c *config.Config) (err error) {
	var lock io.Closer
	if lock, err = disk.Lock(c.DataDir); err != nil {
		return fmt.Errorf("the data directory %w", err)
	}
	d.closers = append(d.closers, lock.Close)
	if err := d.openSpool(); err != nil {
		return err
	}
	if d.http, err = d.listenHTTP(ctx); err != nil {
		return err
	}
	if err := d.connectRegistry(ctx); err != nil {
		return err
	}
	if err := d.connect(ctx, c.Connection); err != nil {
		return err
	}
	plan, err := d.planFeeds(ctx, c)
	if err != nil {
		return err
	}
	if err := d.startStages(ctx, c); err != nil {
		plan.abandon()
		return err
	}
	d.applyFeeds(plan)
	if d.awaitTopics(ctx); d.provisioner.Ready() {
		d.network.Announce(ctx)
	}
	d.serveHTTP()
	return nil
}

func (d *Daemon) topology() *topology.Topology { return d.rules.Load().Topology }

func (d *Daemon) folder(name string) jsonfile.Folder {
	return jsonfile.Folder(filepath.Join(d.startup.DataDir, name))
}

func (d *Daemon) openSpool() (err error) {
	settings, folder := d.startup.Spool, filepath.Join(d.startup.DataDir, "spool")
	if d.ledger, err = ledger.Open(d.folder("ledger")); err != nil {
		return err
	}
	if d.spool, err = spool.Open(spool.Options{FS: disk.OS, Folder: folder, MaxSize: settings.MaxSize, Observer: spoolObserver{d}, Ledger: d.ledger}); err != nil {
		return err
	}
	d.closers = append(d.closers, d.ledger.SaveAll, d.spool.Close)
	if free, _, err := disk.OS.Space(folder); err == nil && settings.MaxSize > free+d.spool.Size() {
		slog.Warn("spool.max_size is larger than its disk has room for, so the spool will be full sooner",
			"max_size", humanize.IBytes(uint64(settings.MaxSize)), "free", humanize.IBytes(uint64(free)))
	}
	d.bookmarks = d.folder("bookmarks")
	if d.receipts, err = idempotency.Open(filepath.Join(d.startup.DataDir, "receipts"), d.spool); err != nil {
		return err
	}
	if d.replays, err = replay.OpenJournal(d.spool, d.bookmarks); err != nil {
		return err
	}
	if err := loss.Recover(d.ledger, d.spool, d.bookmarks, d.lastPublished); err != nil { // after the receipts, which may cut a log short
		return err
	}
	d.letters = &deadletter.Writer{Spool: d.spool, Metrics: d.metrics}
	d.shots = &shot.Registry{Spool: d.spool, Bookmarks: d.bookmarks, Changed: d.shotChanged, Memory: d.memory}
	d.intake = &ingest.Intake{
		Rules: d.rules.Load, Spool: d.spool, Letters: d.letters, Timeline: d.shots.Timeline, Metrics: d.metrics,
		Bookmarks: d.bookmarks, CurrentState: d.currentState, Memory: d.memory, Scratch: d.scratch,
		Announce: d.shots.Announce,
		Unsent: func(feed string, topic *topology.Topic, where block.Extent) error {
			return loss.NoteUnsent(d.ledger.Book(topic.Name), feed, where)
		},
	}
	d.events = &eventfeed.Feed{Intake: d.intake}
	return nil
}

func (d *Daemon) connect(ctx context.Context, options kafka.Options) (err error) {
	if len(options.Brokers) == 0 {
		settings := d.startup.Kafka.Embedded
		supervisor, err := embedded.NewSupervisor(ctx, settings.Listen, embedded.NewLog(filepath.Join(d.startup.DataDir, "broker"), settings.MaxSize))
		if err != nil {
			return err
		}
		supervising := newGroup()
		supervising.run(supervisor.Run)
		d.closers, options.Brokers = append(d.closers, supervising.stop), []string{supervisor.Address()}
	}
	if d.identity, err = kafka.LoadIdentity(d.bookmarks); err != nil {
		return err
	}
	d.brokers, options.Identity = options.Brokers, d.identity
	options.Saw = func(p *kafka.Partition) { d.ledger.Book(p.Topic).Saw(p.Index, p.TopicID(), p.Start, p.End) }
	if d.cluster, err = kafka.Connect(options); err != nil {
		return err
	}
	d.closers = append(d.closers, func() error {
		d.cluster.Close()
		return nil
	})
	return nil
}

func (d *Daemon) startStages(ctx context.Context, c *config.Config) error {
	host, _ := os.Hostname() // without it, the folder alone names this daemon
	owner := sha256.Sum256([]byte(host + d.startup.DataDir))
	d.id = fmt.Sprintf("%x", owner[:8])
	if err := d.openArchive(ctx); err != nil {
		return err
	}
	d.provisioner = &provision.Provisioner{
		Cluster: d.cluster, Topology: d.topology, Health: &d.health, Replication: d.startup.Kafka.Replication, Created: d.topicsCreated,
	}
	d.dispatcher = &events.Dispatcher{
		Cluster: d.cluster, Bookmarks: d.bookmarks, Letters: d.letters, Metrics: d.metrics, Health: &d.health, KafkaReady: d.provisioner.Ready,
		Settle: d.Settle,
	}
	d.deliveries = d.newDeliveries()
	d.janitor = d.newJanitor()
	d.declareFeeds()
	d.monitor = d.newMonitor()
	if err := errors.Join(d.recallShots(d.topology()), d.openChains(), d.events.Recall(), d.intake.RecallUpdates(), d.replays.Note(d.notes)); err != nil {
		return err
	}
	d.openPipes(d.topology())
	if err := d.openGate(ctx, c); err != nil {
		return err
	}
	d.network = d.newNetwork()
	d.monitor.Network, d.queries = d.network, d.newQueries()
	if d.startup.Runs(config.Tier) {
		d.tierer = d.newTierer()
	}
	d.runSubscriptions(c)
	d.stages.run(func(ctx context.Context) {
		<-ctx.Done()
		d.dispatcher.Stop()
	})
	d.stages.run(d.provisioner.Run)
	d.stages.every(time.Second, d.monitor.Watch)
	if len(d.startup.Services) == 0 { // a gate alone, which may read nothing else
		return nil
	}
	d.stages.run(d.network.Run)
	d.stages.run(d.survey.Run)
	d.stages.every(time.Second, d.watchDeliveries)
	d.stages.run(d.janitor.Run)
	if d.tierer != nil {
		d.stages.run(d.tierer.Run)
	} else {
		d.stages.every(time.Second, d.handOverClaims)
	}
	return nil
}

// awaitTopics gives Kafka a moment, so that a daemon that says it is ready normally has its topics.
func (d *Daemon) awaitTopics(ctx context.Context) {
	const patience = 1500 * time.Millisecond
	for deadline := time.Now().Add(patience); !d.provisioner.Ready() && ctx.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
}

// Ready reports whether feeds are accepted.
func (d *Daemon) Ready() bool { return !d.stopping.Load() }

// Brokers returns the addresses at which the daemon reaches Kafka.
func (d *Daemon) Brokers() []string { return d.brokers }

// Stop drains the feeds into the spool, gives Kafka a last moment, and leaves the rest for the next start.
func (d *Daemon) Stop() error { return d.StopWithin(lastPublishing) }

// StopWithin is like Stop, and gives Kafka and the cold store this long.
func (d *Daemon) StopWithin(patience time.Duration) error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	d.stopping.Store(true)
	var intake sync.WaitGroup
	intake.Go(d.http.stop)
	intake.Go(d.feeds.stop)
	intake.Wait()

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, log := range d.spool.Logs() {
		if d.provisioner.Up() {
			_ = log.WaitConfirmed(ctx, log.Written()) // what is left stays in the spool
		}
	}
	if err := d.keepChainsIfUp(ctx, 0); err != nil {
		slog.Warn("the chains get their heads after the next start", "error", err)
	}
	d.saveStatesIfUp(ctx)
	leaving, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := d.survey.Leave(leaving, d.id); err != nil {
		slog.Warn("the cold store could not be told which samples it still lacks", "error", err)
	}
	err := d.close()
	slog.Info("stopped", "spool_bytes", d.spool.Unconfirmed())
	return err
}

func (d *Daemon) close() error {
	errs := []error{d.stages.stop()}
	for _, closer := range slices.Backward(d.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}
