package spool

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// A backlog above this leaves the page cache as soon as it is synced.
const cachedBacklog = 32 << 20

var errClosed = errors.New("the spool is closed")

type segment struct {
	base, end Position
	// evicted is set on a full segment that has left the page cache.
	evicted bool
	// freed is how many of its first bytes have been evicted by its own appends.
	freed Position
}

// Log is the entries of one topic, in order.
type Log struct {
	spool *Spool
	topic string
	share float64
	size  int64 // guarded by spool.mu

	// These locks are taken before mu. They are held during slow work that appends must not wait for.
	syncing, checkpointing sync.Mutex

	mu                         sync.Mutex
	segments                   []segment
	open                       disk.File   // the last segment, if this opening made it
	sealed                     []disk.File // full, and waiting for their last sync
	newName                    bool        // the folder has a segment that a power cut would forget
	next                       map[int32]uint64
	written, synced, confirmed Position
	unsynced                   unsynced
	note                       []byte
	checkpointed               bool
	failure                    error
	progress                   chan struct{} // closed and replaced when synced, confirmed or failure changes
	// These tell KeepSynced of a write, of a sync that is due sooner than it was, and of somebody who waits for it.
	dirty, sooner, awaited chan struct{}
}

func newLog(spool *Spool, topic string) *Log {
	return &Log{
		spool: spool, topic: topic, share: Share(topic), next: map[int32]uint64{}, checkpointed: true,
		progress: make(chan struct{}), dirty: make(chan struct{}, 1), sooner: make(chan struct{}, 1), awaited: make(chan struct{}, 1),
	}
}

// Topic is the name of the log's topic.
func (l *Log) Topic() string { return l.topic }

func (l *Log) folder() string { return l.spool.folderOf(l.topic) }

func (l *Log) segmentPath(base Position) string {
	return filepath.Join(l.folder(), fmt.Sprintf(segmentPattern, base))
}

func (l *Log) write(batch *Batch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure != nil {
		return l.failure
	}
	if l.open == nil {
		if err := l.startSegment(); err != nil {
			return err
		}
	}
	last := &l.segments[len(l.segments)-1]
	batch.number(l.spool.source, l.next, l.written)
	if batch.Size() >= bulkSize { // or the file system would reserve its blocks one by one
		l.open.Allocate(int64(l.written-last.base), int64(batch.Size()))
		l.freePagesFor(batch, last)
	}
	if _, err := l.open.WriteAt(batch.data, int64(l.written-last.base)); err != nil {
		batch.unnumber(l.next)
		// The partly written batch must be removed, because its numbers will be given out again.
		if err := l.open.Truncate(int64(l.written - last.base)); err != nil {
			l.failLocked(err)
		}
		return err
	}
	l.unsynced.claims = batch.appendClaims(l.unsynced.claims, l.spool.sourceText, l.next, l.written)
	l.written += Position(batch.Size())
	last.end = l.written
	if last.end-last.base >= l.spool.segmentSize() {
		l.sealed, l.open = append(l.sealed, l.open), nil
	}
	if l.unsynced.add(batch) {
		signal(l.sooner)
	}
	signal(l.dirty)
	return nil
}

// freePagesFor evicts as many published bytes as a batch has, so that the batch gets those very pages.
// Freed any sooner, they would go to other programs, and the log would pay for pages that have long been unused.
func (l *Log) freePagesFor(batch *Batch, open *segment) {
	if upTo := min(l.confirmed-open.base, open.freed+Position(batch.Size())); upTo > open.freed {
		l.open.Evict(int64(upTo))
		open.freed = upTo
	}
}

func (l *Log) startSegment() error {
	if len(l.segments) == 0 {
		if err := disk.MakeFolder(l.spool.FS, l.folder()); err != nil {
			return err
		}
	}
	file, err := l.spool.FS.Create(l.segmentPath(l.written))
	if err != nil {
		return err
	}
	if _, err := file.WriteAt(segmentHeader(), 0); err != nil {
		return errors.Join(err, file.Close(), l.spool.FS.Remove(l.segmentPath(l.written)))
	}
	l.segments = append(l.segments, segment{base: l.written, end: l.written + segmentHeaderSize})
	l.open, l.newName = file, true
	l.written += segmentHeaderSize
	l.spool.resize(l, segmentHeaderSize)
	signal(l.dirty)
	return nil
}

func signal(flag chan<- struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}

// Sync makes all that was written durable. A failure is permanent: the kernel
// may have dropped the pages, and a second try would falsely succeed.
func (l *Log) Sync() error {
	l.syncing.Lock()
	defer l.syncing.Unlock()

	l.mu.Lock()
	if l.failure != nil || l.synced == l.written {
		defer l.mu.Unlock()
		return l.failure
	}
	upTo, batches, sealed, open, newName := l.written, l.unsynced, l.sealed, l.open, l.newName
	l.unsynced, l.sealed, l.newName = unsynced{}, nil, false
	behind, inOpen := l.synced-l.confirmed > cachedBacklog, int64(0)
	if behind {
		inOpen = l.noteEviction()
	}
	l.mu.Unlock()

	var errs []error
	for _, file := range sealed {
		if errs = append(errs, file.Sync()); behind {
			file.Evict(largestSegment + MaxEntrySize)
		}
		errs = append(errs, file.Close())
	}
	if open != nil {
		if errs = append(errs, open.Sync()); inOpen > 0 {
			open.Evict(inOpen)
		}
	}
	if newName {
		errs = append(errs, l.spool.FS.SyncFolder(l.folder()))
	}
	err := errors.Join(errs...)
	if err == nil {
		if l.spool.Ledger != nil {
			l.spool.Ledger.Acknowledge(l.topic, batches.claims, upTo)
		}
		l.spool.Observer.Synced(l.topic, batches.samples)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failLocked(err)
		return l.failure
	}
	l.synced = upTo
	l.announceLocked()
	return nil
}

// noteEviction marks the full segments that are about to be synced, and returns how much of the open one is to be evicted.
// That one stays unmarked, since a direct read of it would hold up appends.
func (l *Log) noteEviction() (inOpen int64) {
	for i := len(l.segments) - 1; i >= 0 && l.segments[i].end > l.synced; i-- {
		if s := &l.segments[i]; i == len(l.segments)-1 && l.open != nil {
			inOpen = int64(s.end-s.base) / evictionStep * evictionStep
		} else {
			s.evicted = true
		}
	}
	return inOpen
}

func (l *Log) failLocked(cause error) {
	l.failure = fmt.Errorf("the spool's disk failed, so %s accepts nothing more; check the disk, then restart: %w", l.topic, cause)
	l.announceLocked()
}

func (l *Log) announceLocked() {
	close(l.progress)
	l.progress = make(chan struct{})
}

// Written is the position after the last entry.
func (l *Log) Written() Position { return l.read(&l.written) }

// Synced is the position after the last durable entry.
func (l *Log) Synced() Position { return l.read(&l.synced) }

// Confirmed is the position before which Kafka has everything.
func (l *Log) Confirmed() Position { return l.read(&l.confirmed) }

func (l *Log) read(position *Position) Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return *position
}

// Unconfirmed is the bytes that Kafka does not have yet.
func (l *Log) Unconfirmed() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int64(l.written - l.confirmed)
}

// WaitSynced returns once the log is durable up to a position, or can never be.
func (l *Log) WaitSynced(ctx context.Context, upTo Position) error {
	signal(l.awaited)
	return l.Follow(ctx, upTo)
}

// Follow is WaitSynced for a reader. It does not bring the next sync forward.
func (l *Log) Follow(ctx context.Context, upTo Position) error { return l.wait(ctx, &l.synced, upTo) }

// WaitConfirmed returns once Kafka has the log up to a position, or never will.
func (l *Log) WaitConfirmed(ctx context.Context, upTo Position) error {
	if l.Synced() < upTo {
		signal(l.awaited)
	}
	return l.wait(ctx, &l.confirmed, upTo)
}

func (l *Log) wait(ctx context.Context, position *Position, upTo Position) error {
	for {
		l.mu.Lock()
		reached, durable, failure, progress := *position >= upTo, l.synced >= upTo, l.failure, l.progress
		l.mu.Unlock()
		if reached {
			return nil
		}
		if failure != nil && !durable {
			return failure
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *Log) close() error {
	err := errors.Join(l.Sync(), l.Checkpoint(), l.saveClaims())
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, file := range append(l.sealed, l.open) {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	l.open, l.sealed, l.failure = nil, nil, errClosed
	l.announceLocked()
	return err
}
