package spool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/formatversion"
)

const segmentPattern = "%020d.seg"

// recover finds the segments of earlier openings. They are never written to
// again; the reader deals with whatever damage they have.
func (l *Log) recover() error {
	if err := l.recoverCheckpoint(); err != nil {
		return err
	}
	entries, err := l.spool.FS.List(l.folder())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		var base Position
		if _, err := fmt.Sscanf(entry.Name, segmentPattern, &base); err != nil ||
			entry.Name != fmt.Sprintf(segmentPattern, base) || entry.Size == 0 {
			continue
		}
		if err := l.recoverSegment(base); err != nil {
			return err
		}
		if last := len(l.segments) - 1; last >= 0 {
			l.segments[last].end = min(l.segments[last].end, base)
		}
		l.segments = append(l.segments, segment{base: base, end: base + Position(entry.Size)})
	}
	l.written = l.confirmed
	for _, kept := range l.segments {
		l.size += int64(kept.end - kept.base)
		l.written = max(l.written, kept.end)
	}
	if l.confirmed < 0 { // with no checkpoint to say otherwise, older segments were released
		l.confirmed, l.written = 0, max(l.written, 0)
		if len(l.segments) > 0 {
			l.confirmed = l.segments[0].base
		}
	}
	l.synced = l.written
	return errors.Join(l.spool.FS.SyncFolder(l.folder()), l.spool.FS.SyncFolder(l.spool.Folder))
}

func (l *Log) recoverCheckpoint() error {
	l.confirmed = -1
	path := filepath.Join(l.folder(), checkpointName)
	data, err := disk.ReadFile(l.spool.FS, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var saved checkpoint
	err = json.Unmarshal(data, &saved)
	switch {
	case saved.Version > Version:
		return formatversion.Newer(path, saved.Version, Version)
	case err != nil || saved.Sum != saved.sum():
		l.spool.Observer.Damaged(l.topic, int64(len(data)), false, fmt.Errorf("%s is unreadable, so all that the spool keeps is sent again", path))
	default:
		l.confirmed, l.note = saved.Confirmed, saved.Note
	}
	return nil
}

func (l *Log) recoverSegment(base Position) error {
	file, err := l.spool.FS.Open(l.segmentPath(base))
	if err != nil {
		return err
	}
	defer file.Close()
	header := make([]byte, segmentHeaderSize)
	if _, err := file.ReadAt(header, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if version := segmentVersion(header); version > Version {
		return formatversion.Newer(l.segmentPath(base), version, Version)
	}
	// A killed process leaves entries in the page cache, and only durable ones may be published.
	return file.Sync()
}
