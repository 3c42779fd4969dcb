package spool

import (
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/ingestd/ingestd/internal/base/disk"
)

const checkpointName = "checkpoint.json"

type checkpoint struct {
	Version   int             `json:"version"`
	Confirmed Position        `json:"confirmed"`
	Note      json.RawMessage `json:"publisher,omitempty"`
	Sum       uint32          `json:"crc32c"`
}

// sum guards the position: one flipped digit would skip entries in silence.
func (c *checkpoint) sum() uint32 {
	return crc32.Checksum(append(strconv.AppendInt(nil, int64(c.Confirmed), 10), c.Note...), castagnoli)
}

// Confirm records that Kafka has everything before a position. The note is the publisher's
// resume point, in compact JSON. The next Checkpoint makes both durable.
func (l *Log) Confirm(upTo Position, note []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.confirmed, l.note, l.checkpointed = upTo, note, false
	l.announceLocked()
}

// Rewind moves the confirmed position back as near to the given one as the kept segments allow, and returns it.
func (l *Log) Rewind(to Position) Position {
	l.syncing.Lock() // so that no release is under way
	defer l.syncing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) > 0 {
		l.confirmed, l.checkpointed = min(l.confirmed, max(to, l.segments[0].base)), false
	}
	return l.confirmed
}

// Kept reports whether the log has any segment, confirmed or not.
func (l *Log) Kept() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.segments) > 0
}

// Oldest is the position of the first segment that the log keeps, or its end.
func (l *Log) Oldest() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) == 0 {
		return l.written
	}
	return l.segments[0].base
}

// Note returns the resume point that Confirm last recorded, in this opening or an earlier one.
func (l *Log) Note() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.note
}

// Checkpoint makes the last Confirm durable.
func (l *Log) Checkpoint() error {
	l.checkpointing.Lock()
	defer l.checkpointing.Unlock()
	l.mu.Lock()
	saved, current := l.checkpointed, checkpoint{Version: Version, Confirmed: l.confirmed, Note: l.note}
	l.checkpointed = true
	l.mu.Unlock()
	if saved {
		return nil
	}
	current.Sum = current.sum()
	data, err := json.Marshal(current)
	if err == nil {
		err = disk.WriteFile(l.spool.FS, filepath.Join(l.folder(), checkpointName), data)
	}
	if err != nil {
		l.mu.Lock()
		l.checkpointed = false
		l.mu.Unlock()
	}
	return err
}

// Release deletes the confirmed segments that end at or before a position.
func (l *Log) Release(upTo Position) error {
	for {
		if err := l.releaseOldest(upTo); errors.Is(err, errNothingToRelease) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

var errNothingToRelease = errors.New("no confirmed segment")

// releasable is the confirmed bytes that the log keeps, if a whole segment is among them.
func (l *Log) releasable() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) == 0 || l.segments[0].end > l.confirmed {
		return 0
	}
	return l.confirmed - l.segments[0].base
}

func (l *Log) releaseOldest(upTo Position) error {
	if l.releasable() == 0 {
		return errNothingToRelease
	}
	// With an older checkpoint, a restart would report the segment as missing. On a full disk the segment is deleted anyway,
	// to make room.
	for _, err := range []error{l.Checkpoint(), l.saveClaims()} {
		if err != nil && !disk.Full(err) {
			return err
		}
	}
	oldest, err := l.detachOldest(upTo)
	if err != nil {
		return err
	}
	l.spool.resize(l, int64(oldest.base-oldest.end))
	if err := l.spool.FS.Remove(l.segmentPath(oldest.base)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (l *Log) saveClaims() error {
	if l.spool.Ledger == nil {
		return nil
	}
	return l.spool.Ledger.Save(l.topic)
}

func (l *Log) detachOldest(upTo Position) (segment, error) {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.segments) == 0 || l.segments[0].end > min(upTo, l.confirmed) {
		return segment{}, errNothingToRelease
	}
	oldest := l.segments[0]
	l.segments = l.segments[1:]
	if len(l.segments) == 0 && l.open != nil {
		_ = l.open.Close() // all of it is synced, and about to be deleted
		l.open = nil
	}
	return oldest, nil
}
