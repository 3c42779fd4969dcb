package frames

import "golang.org/x/sys/cpu"

// transposeByVectors appends rows to the columns, and reports whether the vector code could take them.
func (s *Splitter) transposeByVectors(from table) bool {
	// A step adds one vector to each of a few columns. A tile's rows stay in the first-level cache for all of the channels.
	const vectorSize, tileSize = 32, 16 << 10
	size, transpose, together := s.Sample.Type.Size(), transpose16, 8
	switch {
	case size == 2 && s.Channels == 4 && from.stride == s.RowSize():
		transpose, together = transposeFour16, 4
	case size == 4:
		transpose, together = transpose32, 4
	}
	stepRows := vectorSize / size
	if !cpu.X86.HasAVX2 || size > 4 || s.Channels < together || from.rows < stepRows {
		return false
	}
	steps := func(first, count int) {
		for channel := 0; channel < s.Channels; channel += together {
			at := min(channel, s.Channels-together) // the last few may overlap those before
			transpose(&s.planar[at*s.columnStride+(s.splitRows+first)*size], s.columnStride, &from.data[first*from.stride+at*size], from.stride, count)
		}
	}
	// The first and the last step may overlap the others, so that those store whole vectors at aligned places.
	row, tileSteps := -s.splitRows&(stepRows-1), max(tileSize/from.stride/stepRows, 4)
	if row > 0 {
		steps(0, 1)
	}
	for from.rows-row >= stepRows {
		count := min(tileSteps, (from.rows-row)/stepRows)
		steps(row, count)
		row += count * stepRows
	}
	if row < from.rows {
		steps(from.rows-stepRows, 1)
	}
	return true
}
