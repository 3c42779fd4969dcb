package zstdframe

import "golang.org/x/sys/cpu"

// Every processor that has BMI2 also has LZCNT.
var hasBMI2 = cpu.X86.HasBMI2

// writeFives is the loop of writeStream for a length that is a multiple of five, with shifts that take one instruction.
//
//go:noescape
func writeFives(out, first *byte, length int, codes *[256]uint64) (written int, word, pending uint64)

// largest is slices.Max for at least 64 bytes.
//
//go:noescape
func largest(data []byte) byte

// scanWords is the loop of wordCoder.scan, for one or more words from one place up to another.
//
//go:noescape
func scanWords(c *wordCoder, src *byte, at, end int)

// writeRepeats is the loop of sequenceCoder.write, for one or more repeats that come before the last.
//
//go:noescape
func writeRepeats(c *sequenceCoder, out *byte, repeats *repeat, count int) (written int)
