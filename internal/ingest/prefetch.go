package ingest

// Go has no instruction to prefetch, so these functions load from memory. Their results mean nothing,
// but the caller must keep them, or the compiler would drop the loads.

// Prefetch loads what AddRow touches of a series, which may be nil.
func (s *Series) Prefetch() (loaded int) {
	if s == nil || len(s.block.Columns) == 0 {
		return 0
	}
	times, first := s.block.Times, &s.block.Columns[0]
	if cap(times) > len(times) && cap(first.Data) > len(first.Data) {
		loaded = int(times[:len(times)+1][len(times)]) + int(first.Data[:len(first.Data)+1][len(first.Data)])
	}
	return loaded + int(s.partition) + len(s.block.Key) + len(first.Nulls)
}

// Prefetch loads what Note touches.
func (m *LastMessage) Prefetch() (loaded int) {
	if m == nil {
		return 0
	}
	return int(m.sum)
}
