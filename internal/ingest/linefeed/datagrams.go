package linefeed

import (
	"context"
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
)

// Datagrams reads the lines of a UDP port. A datagram is whole lines, of which the last needs no newline.
type Datagrams struct {
	reader
	intake *ingest.Intake
	// lines counts the lines of the latest datagram. A dropped datagram is taken to have had as many.
	lines int
}

// NewDatagrams returns a reader whose times are in units of precision.
func NewDatagrams(intake *ingest.Intake, feed string, precision time.Duration) *Datagrams {
	return &Datagrams{reader: newReader(intake, feed, precision), intake: intake}
}

// Take reads one datagram.
func (d *Datagrams) Take(ctx context.Context, datagram []byte, _ time.Duration) {
	now := time.Now()
	d.arrive(now)
	for d.lines = 0; len(datagram) > 0; {
		length := d.addFirst(datagram)
		datagram, d.lines = datagram[length:], d.lines+1
	}
	if d.batch.Ripe() {
		now = time.Time{}
	}
	d.batch.Flush(ctx, now)
}

// Dropped counts datagrams that the kernel had no room for.
func (d *Datagrams) Dropped(_ context.Context, datagrams int) {
	d.intake.Lose(d.batch.Origin.Feed, ingest.KernelDrop, float64(datagrams*max(d.lines, 1)))
}

// Deadline is when samples are due.
func (d *Datagrams) Deadline() time.Time { return d.batch.Due() }

// Expired writes what is due.
func (d *Datagrams) Expired(ctx context.Context) { d.batch.Flush(ctx, time.Now()) }

// Flush writes every sample so far.
func (d *Datagrams) Flush(ctx context.Context) { d.batch.Flush(ctx, time.Time{}) }

// Close is Flush.
func (d *Datagrams) Close(ctx context.Context) { d.Flush(ctx) }
