package item

// Prefetch brings into the processor's cache what the next readings of some sources will touch.
// With thousands of sources none of that is there, and storing one reading at a time would wait for each piece in turn.
// This loop is so short that the processor fetches the pieces of many sources at once.
func (w *Writer) Prefetch(sources []*Source) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range sources {
		w.prefetched += len(s.Name) + len(s.Field.Name) + len(s.mark) + s.last.Prefetch() + s.series.Prefetch()
	}
}
