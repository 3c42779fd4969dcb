package ingest

import (
	"context"
	"errors"
	"time"
)

// Offer is for a request, which can be refused: it writes everything, or nothing if there is no room.
// But once a part of the request is written, a refusal would make the sender repeat that, so it waits a while.
func (b *Batch) Offer(ctx context.Context) error {
	const patience = 20 * time.Second
	batches := b.take(time.Time{})
	if len(batches) == 0 || b.forbidden != nil {
		return b.forbidden
	} else if len(b.written) == 0 {
		if b.Receipt != nil {
			batches[0].Enclose(b.Receipt())
		}
		return b.write(batches, b.intake.Spool.Append)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return b.persist(ctx, batches)
}

// A request is written in parts of the first size, unless it must be written at once. It may then have the second.
const largestPart, largestAtOnce = 16 << 20, 64 << 20

// ErrTooMuch refuses a request that would have to be written in parts, and must not be.
var ErrTooMuch = errors.New("its samples take more than 64 MiB, or than limits.memory has room for, " +
	"and with an Idempotency-Key or accept_partial=false they are written at once: send it in parts")

// OfferIfLarge calls Offer if the batch has outgrown what a request may hold in memory.
func (b *Batch) OfferIfLarge(ctx context.Context) error {
	outgrown, err := b.fitTurn()
	switch atOnce := b.Receipt != nil || b.replay || b.AllOrNothing; {
	case err != nil:
		return err
	case atOnce && (outgrown || b.Size()+b.remembered > largestAtOnce && !b.isOneSample()):
		return ErrTooMuch
	case atOnce, !outgrown && b.Size() < largestPart && b.remembered < mostRemembered:
		return nil
	}
	b.cramped = outgrown
	defer b.Arrive(b.arrival)
	return b.Offer(ctx)
}

// Commit offers the batch, and waits until all that it ever wrote is durable.
func (b *Batch) Commit(ctx context.Context) error {
	if err := b.Offer(ctx); err != nil {
		return err
	}
	for _, p := range b.topics {
		p.entries.Release()
	}
	b.letters.Flush()
	if b.forget(); b.Written != nil { // others can use the memory while this waits for the disk
		b.Written()
	}
	for log, position := range b.written {
		if err := log.WaitSynced(ctx, position); err != nil {
			return err
		}
	}
	b.durable = len(b.written) > 0
	_ = b.letters.Sync(ctx) // the sender hears of each refusal, and must not repeat the samples for a letter's sake
	return nil
}

// Durable reports whether Commit has made any sample durable.
func (b *Batch) Durable() bool { return b.durable }

// Discard drops the samples so far, and reports whether it could: it cannot once some are written.
func (b *Batch) Discard() bool {
	if len(b.written) > 0 {
		return false
	}
	b.topics, b.Refusals, b.Refused, b.ownLetters, b.letters = nil, nil, 0, 0, b.intake.Letters.NewBag()
	b.forget()
	return true
}
