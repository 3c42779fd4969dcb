package spool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sort"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// Reader goes through the synced entries of a log. It skips damage, and sets it aside.
type Reader struct {
	// Room, if set, is asked before an entry above the ordinary size is read.
	Room func(bytes int) error

	log     *Log
	at      Position
	window  window
	entries []Entry
}

// NewReader starts at a position that an entry or a segment begins at.
func (l *Log) NewReader(from Position) *Reader { return &Reader{log: l, at: from} }

// Position is where the next call to Next will start.
func (r *Reader) Position() Position { return r.at }

// Rest gives up the reader's memory until the next call to Next, and with it the entries that it has returned.
func (r *Reader) Rest() {
	r.window.release()
	r.entries = nil
}

// Next returns up to OrdinaryEntrySize bytes of entries, or one larger entry. It returns none at the synced
// end, and none when it has only moved past damage.
func (r *Reader) Next() ([]Entry, error) {
	r.entries = r.entries[:0]
	current, limit := r.log.segmentAt(r.at)
	if r.at < current.base {
		r.skipMissing(current.base)
	}
	r.at = min(max(r.at, current.base+segmentHeaderSize), limit)
	if r.at == limit {
		return nil, nil
	}
	file, err := r.log.spool.FS.Open(r.log.segmentPath(current.base))
	if errors.Is(err, fs.ErrNotExist) {
		r.skipMissing(limit)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	r.window.moveTo(file, int64(r.at-current.base), current.evicted)
	if current.end-current.base < r.log.spool.segmentSize() {
		r.window.cached = leftToAppends
	}
	size := int(min(limit-r.at, usualRead))
	data, err := r.window.extend(size)
	if err == nil && len(data) == size && (!intactHeader(data, r.at) || entrySize(data) > size) {
		if size = OrdinaryEntrySize; intactHeader(data, r.at) {
			size = entrySize(data)
		}
		if size = int(min(limit-r.at, Position(size))); size > OrdinaryEntrySize && r.Room != nil {
			if err := r.Room(size); err != nil {
				return nil, err
			}
		}
		data, err = r.window.extend(size)
	}
	if err != nil {
		return nil, err
	} else if len(data) == 0 {
		r.skipMissing(limit)
		return nil, nil
	}
	return r.parse(data, len(data) < size || r.at+Position(len(data)) == limit), nil
}

// segmentAt returns the first segment that ends after a position, and how far it may be read.
func (l *Log) segmentAt(at Position) (found segment, limit Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].end > at })
	if i == len(l.segments) || l.segments[i].base >= l.synced {
		return segment{base: l.synced, end: l.synced}, l.synced
	}
	return l.segments[i], min(l.segments[i].end, l.synced)
}

// parse takes the entries at the start of data, or sets aside the damage there. If final is set, data reaches the segment's end.
func (r *Reader) parse(data []byte, final bool) []Entry {
	for {
		entry, ok := parseEntry(data, r.at)
		if !ok {
			break
		}
		r.entries = append(r.entries, entry)
		data, r.at = data[entry.End-r.at:], entry.End
	}
	if len(r.entries) == 0 {
		length := damagedLength(data, r.at, final)
		torn := final && length == len(data) && (length < entryHeaderSize || intactHeader(data, r.at) && entrySize(data) > length)
		r.setAside(data[:length], torn)
	}
	return r.entries
}

// damagedLength returns the offset of the next intact header after the start of data.
func damagedLength(data []byte, at Position, final bool) int {
	for offset := 1; offset < len(data); offset++ {
		found := bytes.Index(data[offset:], []byte(entryMagic))
		if found < 0 {
			break
		}
		if offset += found; intactHeader(data[offset:], at+Position(offset)) {
			return offset
		}
	}
	if final {
		return len(data)
	}
	return len(data) - entryHeaderSize // a header may straddle the end
}

func (r *Reader) setAside(damaged []byte, torn bool) {
	path := filepath.Join(r.log.folder(), fmt.Sprintf("%020d.damaged", r.at))
	r.at += Position(len(damaged))
	fsys := r.log.spool.FS
	if file, err := fsys.Open(path); err == nil { // this damage was found and counted before
		file.Close()
		return
	}
	detail := fmt.Errorf("%d bytes failed their checksum, and were set aside in %s", len(damaged), path)
	if err := disk.WriteFile(fsys, path, damaged); err != nil {
		detail = fmt.Errorf("%d bytes failed their checksum, and could not be set aside: %w", len(damaged), err)
	}
	r.log.spool.Observer.Damaged(r.log.topic, int64(len(damaged)), torn, detail)
}

func (r *Reader) skipMissing(upTo Position) {
	r.log.spool.Observer.Damaged(r.log.topic, int64(upTo-r.at), false,
		fmt.Errorf("%d bytes are missing from %s at position %d", upTo-r.at, r.log.folder(), r.at))
	r.at = upTo
}
