//go:build !amd64

package frames

const hasVectors = false

func transposeEights(*byte, int, *byte, int, int) { panic("no vector instructions") }
