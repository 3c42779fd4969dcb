package spool

import "slices"

// Bytes returns a copy of the batch's entries, for a caller that must be able to write them after a crash.
func (b *Batch) Bytes() []byte { return slices.Clone(b.data) }

// BatchOf returns a batch of what Bytes returned, and reports whether that holds whole entries.
// The batch claims nothing, so it must be written before the ledger recovers the log.
func (l *Log) BatchOf(data []byte) (batch *Batch, whole bool) {
	batch = &Batch{Log: l, data: slices.Clone(data)}
	for ; len(data) > 0; data = data[entrySize(data):] {
		if len(data) < entryHeaderSize || entrySize(data) > len(data) {
			return nil, false
		}
		batch.samples += int(le.Uint32(data[atSamples:]))
	}
	return batch, true
}
