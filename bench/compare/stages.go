package main

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/publish"
	"github.com/ingestd/ingestd/internal/spool"
)

// rateOfStages takes frames from memory through a synced spool into zstd batches, in this process and with no socket.
// The feed keeps only a little ahead, since a backlog is read back from the disk, which is then the limit.
func rateOfStages() float64 {
	const passSamples = 4 << 20 // more than a round, so that no compressor finds the loop
	const ahead = 16 * mebibyte
	defer syscall.Sync()
	rows := bench.NewDigitizer(channels).Next(passSamples / channels)
	result := testing.Benchmark(func(b *testing.B) {
		c := ingesttest.Config(b, bench.Config("m", channels))
		intake := ingesttest.New(b, c, disk.OS, b.TempDir())
		stream, log := framefeed.New("frames", c.Feeds[0].Spec.(*framefeed.Spec).Digitizer, intake).NewStream(), intake.Spool.Log("m.bench.counts")
		syncing, stop := context.WithCancel(ctx)
		var stages sync.WaitGroup
		b.ResetTimer()
		stages.Go(func() { check(log.KeepSynced(syncing)) })
		stages.Go(func() {
			for range b.N * frameSamples / passSamples {
				check(log.WaitConfirmed(ctx, log.Written()-ahead))
				ingesttest.Feed(b, stream, rows, mebibyte)
			}
			stream.Close(ctx)
		})
		pack(log, b.N*frameSamples)
		b.StopTimer()
		stop()
		stages.Wait()
	})
	if result.N == 0 {
		panic("the stages failed")
	}
	return millions(result.N*frameSamples, result.T)
}

// pack seals rounds of the publisher's size, and sends none, until it has seen that many samples.
func pack(log *spool.Log, samples int) {
	packer, reader := must(bench.NewPacker()), log.NewReader(0)
	for samples > 0 {
		check(log.Follow(ctx, reader.Position()+1))
		round := packer.NewRound()
		for reader.Position() < log.Synced() && round.Size() < publish.UsualRound {
			for _, entry := range must(reader.Next()) {
				samples -= packer.Add(round, &entry)
			}
		}
		packer.Seal(round)
		round.Release()
		log.Confirm(reader.Position(), nil)
	}
	if samples != 0 {
		panic(fmt.Sprintf("%d samples too many are in batches", -samples))
	}
}
