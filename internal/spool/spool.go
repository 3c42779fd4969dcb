// Package spool is the disk log that every sample passes through.
//
// Each topic has its own Log, and all share one size limit. Three positions
// move along a log: written, synced and confirmed. Nothing past synced is
// acknowledged or published, and nothing past confirmed is ever deleted.
package spool

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/topology"
)

// ErrFull means that a batch found no room, and that nothing of it was written.
var ErrFull = errors.New("the spool is full")

// Share returns how much a topic's log may hold, as a multiple of the spool's free space.
// So no log can fill the spool: a log of share s, alone, stops at s/(s+1) of the spool's size.
func Share(topic string) float64 {
	_, deadLetters := topology.DeadLetterParent(topic)
	switch {
	case deadLetters:
		return 1.0 / 16
	case topology.Vital(topic):
		return 1024
	default:
		return 4
	}
}

const (
	largestSegment = 64 << 20
	// overdraft is how far Overdraw may go past the size limit.
	overdraft = 256 << 20
	// The spool leaves this much of its disk free, so that checkpoints and the embedded broker can still drain it.
	diskReserve = 256 << 20
)

// Observer is told of syncs and of damage.
type Observer interface {
	Synced(topic string, samples int)
	// Damaged is told whether the bytes are a torn tail: a write that a crash cut short, and that nobody was promised.
	Damaged(topic string, bytes int64, torn bool, detail error)
}

// Options configures a spool.
type Options struct {
	FS       disk.FS
	Folder   string
	MaxSize  int64
	Observer Observer
	// Ledger may be nil.
	Ledger Ledger
}

// Spool is the logs of all topics.
type Spool struct {
	Options
	key        []byte
	source     Source
	sourceText string

	mu   sync.Mutex // guards the fields below and each log's size; never held during I/O
	logs map[string]*Log
	size int64
	rush rush
}

// Open opens the logs in a folder. It changes nothing if one is of a newer format.
func Open(options Options) (*Spool, error) {
	s := &Spool{Options: options, logs: map[string]*Log{}}
	if err := disk.MakeFolder(s.FS, s.Folder); err != nil {
		return nil, err
	}
	entries, err := s.FS.List(s.Folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.Folder {
			continue
		}
		log := newLog(s, entry.Name)
		if err := log.recover(); err != nil {
			return nil, fmt.Errorf("open the spool of %s: %w", entry.Name, err)
		}
		s.logs[entry.Name] = log
		s.size += log.size
	}
	if err := s.loadKey(); err != nil {
		return nil, err
	}
	_, _ = rand.Read(s.source[:]) // never fails
	s.source = s.marked(s.source)
	s.sourceText = s.source.String()
	return s, nil
}

// Log returns a topic's log. Its folder appears with its first entry.
func (s *Spool) Log(topic string) *Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[topic] == nil {
		s.logs[topic] = newLog(s, topic)
	}
	return s.logs[topic]
}

// Logs returns every log, by topic.
func (s *Spool) Logs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	logs := make([]*Log, 0, len(s.logs))
	for _, topic := range slices.Sorted(maps.Keys(s.logs)) {
		logs = append(logs, s.logs[topic])
	}
	return logs
}

// Size is the bytes on disk, confirmed ones included.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// Unconfirmed is the bytes that Kafka does not have yet.
func (s *Spool) Unconfirmed() (bytes int64) {
	for _, log := range s.Logs() {
		bytes += log.Unconfirmed()
	}
	return bytes
}

// Append writes batches for different logs, if all find room, and empties each one written.
// They are not durable before the logs' next sync.
func (s *Spool) Append(batches ...*Batch) error { return s.append(batches, false) }

// Overdraw is Append past the size limit, for data in memory that cannot wait for room.
func (s *Spool) Overdraw(batches ...*Batch) error { return s.append(batches, true) }

func (s *Spool) append(batches []*Batch, overdraw bool) error {
	for {
		err := s.reserve(batches, overdraw)
		if err == nil {
			err = s.write(batches)
		}
		if !errors.Is(err, ErrFull) || !s.reclaim() {
			return err
		}
	}
}

func (s *Spool) reserve(batches []*Batch, overdraw bool) error {
	var need int64
	for _, batch := range batches {
		need += int64(batch.Size())
	}
	// If the disk cannot report its free space, a full disk shows when the write fails.
	if free, total, err := s.FS.Space(s.Folder); err == nil && !overdraw && free-need < min(diskReserve, total/8) {
		return fmt.Errorf("%w: the disk of %s has only %d bytes free; make room on it", ErrFull, s.Folder, free)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	left := float64(s.MaxSize - s.size - need)
	if overdraw && left < -overdraft {
		return fmt.Errorf("%w and has used its 256 MiB reserve: bring Kafka back or raise spool.max_size", ErrFull)
	}
	for _, batch := range batches {
		// An empty log takes any batch, so no topic is ever shut out and no batch waits for ever.
		log := batch.Log
		if !overdraw && batch.Size() > 0 && log.size > 0 && float64(log.size+int64(batch.Size())) > log.share*left {
			return fmt.Errorf("%w: %s has used its part of spool.max_size; bring Kafka back or raise that setting", ErrFull, log.topic)
		}
	}
	for _, batch := range batches {
		batch.Log.size += int64(batch.Size())
	}
	s.size += need
	return nil
}

func (s *Spool) write(batches []*Batch) (err error) {
	for _, batch := range batches {
		if err == nil && batch.Size() > 0 {
			err = batch.Log.write(batch)
		}
		if err == nil {
			batch.Reset()
		}
		s.resize(batch.Log, -int64(batch.Size()))
	}
	if disk.Full(err) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

func (s *Spool) resize(log *Log, change int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	log.size += change
	s.size += change
}

// reclaim deletes one confirmed segment before its grace period ends, from the log that keeps the most confirmed bytes.
func (s *Spool) reclaim() bool {
	var fullest *Log
	var most Position
	for _, log := range s.Logs() {
		if kept := log.releasable(); kept > most {
			fullest, most = log, kept
		}
	}
	return fullest != nil && fullest.releaseOldest(fullest.Confirmed()) == nil
}

// Close syncs and checkpoints every log.
func (s *Spool) Close() error {
	var errs []error
	for _, log := range s.Logs() {
		errs = append(errs, log.close())
	}
	return errors.Join(errs...)
}

func (s *Spool) segmentSize() Position { return Position(min(largestSegment, s.MaxSize/32)) }

func (s *Spool) folderOf(topic string) string { return filepath.Join(s.Folder, topic) }
