package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/tiering"
)

// openStore refuses only a store that is there and unfit. One that is away delays tiering and nothing else.
func (d *Daemon) openStore(ctx context.Context) (err error) {
	if d.store, err = d.startup.Cold.Open(d.id, d.startup.DataDir); err != nil {
		return fmt.Errorf("cold: %w", err)
	}
	d.catalog = &coldindex.Catalog{Store: d.store, Folder: filepath.Join(d.startup.DataDir, "index")}
	d.closers = append(d.closers, d.catalog.Close)
	if !d.startup.Runs(config.Tier) {
		return nil
	}
	if err := d.store.Sweep(); err != nil {
		slog.Warn("could not clear unfinished cold files", "error", err)
	}
	if bucket, is := d.store.(*coldstore.S3); is {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		if err := bucket.Verify(ctx); errors.Is(err, coldstore.ErrUnconditional) {
			return fmt.Errorf("cold.url: %w", err)
		}
	}
	return nil
}

func (d *Daemon) newTierer() *tiering.Tierer {
	return tiering.New(tiering.Options{
		Cluster: d.cluster, Store: d.store, FileSize: d.startup.Cold.FileSize, Topology: d.topology, Timeline: d.shots.Timeline,
		Letters: d.letters, Metrics: d.metrics, Health: &d.health, KafkaReady: d.provisioner.Ready, Drain: d.drainShot,
		Settling: d.startup.Cold.Settling, ShotTiered: d.shotTiered, Bookmarks: d.bookmarks,
		Group: func() string {
			if d.provisioner.Embedded() {
				return ""
			}
			return cmp.Or(d.startup.Kafka.SASL.User, "ingestd") + ".tiering" // a principal owns the groups under its name
		},
	})
}

// loadColdShots brings back the shots of an archive that is older than the cluster, when they are first needed.
func (d *Daemon) loadColdShots(ctx context.Context, machine string) {
	const retryAfter = 30 * time.Second
	if next, tried := d.coldShots.Load(machine); !d.startup.Runs(config.Serve) || tried && (next.(time.Time).IsZero() || time.Now().Before(next.(time.Time))) {
		return
	}
	shots, err := d.catalog.Shots(ctx, machine)
	if err = errors.Join(err, d.shots.Learn(machine, shots)); err == nil {
		d.coldShots.Store(machine, time.Time{})
	} else if ctx.Err() == nil {
		d.coldShots.Store(machine, time.Now().Add(retryAfter))
		slog.Warn("could not read the shots in the cold store", "machine", machine, "error", err)
	}
}
