package frames

const hasVectors = true

// transposeEights moves count times eight rows of eight 16-bit channels into their columns, with SSE2.
//
//go:noescape
func transposeEights(columns *byte, columnStride int, rows *byte, rowSize, count int)
