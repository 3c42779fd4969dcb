//go:build !amd64

package zstdframe

var hasBMI2 = false

func writeFives(*byte, *byte, int, *[256]uint64) (int, uint64, uint64) { panic("no BMI2") }
