//go:build !amd64

package zstdframe

import "slices"

var hasBMI2 = false

func largest(data []byte) byte { return slices.Max(data) }

func writeFives(*byte, *byte, int, *[256]uint64) (int, uint64, uint64) { panic("no BMI2") }

func scanWords(*wordCoder, *byte, int, int) { panic("only amd64 has BMI2") }

func writeRepeats(*sequenceCoder, *byte, *repeat, int) int { panic("only amd64 has BMI2") }
