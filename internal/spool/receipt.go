package spool

import (
	"slices"
)

// Enclose puts a receipt before a batch's entries, with their size. After a crash, the size tells whether they are all
// there.
func (b *Batch) Enclose(receipt []byte) {
	var opener Batch
	_ = opener.Add(&Draft{Kind: Receipt, Meta: receipt, Value: le.AppendUint64(nil, uint64(len(b.data)))}) // it is small
	b.data = slices.Insert(b.data, 0, opener.data...)
}

// RecoverReceipts returns the latest receipts whose entries are whole. If a crash cut the last batch short, that batch was
// never acknowledged, and is removed so that it can be sent again. Nothing else may use the log yet.
func (l *Log) RecoverReceipts() (receipts [][]byte, err error) {
	if len(l.segments) == 0 {
		return nil, nil
	}
	var open []byte
	var start, next, end Position
	last := &l.segments[len(l.segments)-1]
	for reader := l.NewReader(l.segments[max(len(l.segments)-2, 0)].base); reader.Position() < l.synced; {
		entries, err := reader.Next()
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			from := entry.Start()
			if entry.Kind == Receipt && len(entry.Value) == 8 {
				open, start, next, end = slices.Clone(entry.Meta), from, entry.End, entry.End+Position(le.Uint64(entry.Value))
			} else if from == next {
				next = entry.End
			}
			if open != nil && next == end {
				receipts, open = append(receipts, open), nil
			}
		}
	}
	if open == nil || end <= last.end || start < max(last.base, l.confirmed) {
		return receipts, nil
	}
	if err := l.spool.FS.Cut(l.segmentPath(last.base), int64(start-last.base)); err != nil {
		return nil, err
	}
	l.spool.resize(l, int64(start-last.end))
	last.end, l.written, l.synced = start, start, start
	return receipts, nil
}
