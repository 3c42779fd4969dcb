package frames

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/topology"
)

// splitInPieces gives a splitter some rows in pieces of any length. Those with a scratchpad are added whole, and others may come as bytes.
func splitInPieces(s *Splitter, rows []byte, scratchpad int, random *rand.Rand) [][]byte {
	columns, stride, asBytes := make([][]byte, s.Channels), s.RowSize()+scratchpad, scratchpad == 0 && random.IntN(2) == 0
	s.Reset(1 + random.IntN(400))
	for len(rows) > 0 {
		if asBytes {
			n := copy(s.Buffer(), rows[:min(len(rows), 1+random.IntN(200*stride))])
			s.Received(n)
			rows = rows[n:]
		} else {
			piece := rows[:min(len(rows), (1+random.IntN(200))*stride)]
			rows = rows[len(piece)-len(s.Add(piece, stride)):]
		}
		if s.Full() || s.Rows() > 0 && (len(rows) == 0 || random.IntN(8) == 0) {
			s.Take(func(taken [][]byte) {
				for channel, column := range taken {
					columns[channel] = append(columns[channel], column...)
				}
			})
		}
	}
	return columns
}

func FuzzSplit(f *testing.F) {
	noise := make([]byte, 60_000)
	for i := range noise {
		noise[i] = byte(i * i >> 3)
	}
	for format := range uint8(14) {
		for _, channels := range []uint8{0, 2, 3, 7, 12, 31, 200} {
			for _, scratchpad := range []uint8{0, 3, 4, 80} {
				f.Add(noise, channels, format, scratchpad)
			}
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, channels, format, scratchpad uint8) {
		sample := Sample{Type: []topology.Type{topology.Int16, topology.Float32, topology.Float64}[format%3], BigEndian: format%2 == 1}
		shape := Splitter{Sample: sample, Channels: 1 + int(channels), Elements: 1 + 2*int(format/6%2)}
		if format >= 12 {
			shape.Sample = Sample{Type: topology.Int8}
		}
		size, stride := shape.Sample.Type.Size(), shape.RowSize()+int(scratchpad)
		data = data[:len(data)/stride*stride]
		want := make([][]byte, shape.Channels)
		for row := range slices.Chunk(data, stride) {
			for at := 0; at < shape.RowSize(); at += size {
				value, channel := bytes.Clone(row[at:at+size]), at/size/shape.Elements
				if sample.BigEndian {
					slices.Reverse(value)
				}
				want[channel] = append(want[channel], value...)
			}
		}
		for seed := range uint64(8) {
			splitter := shape
			splitter.portable = seed%2 == 0
			if got := splitInPieces(&splitter, data, int(scratchpad), rand.New(rand.NewPCG(seed, uint64(len(data))))); !slices.EqualFunc(got, want, bytes.Equal) {
				t.Errorf("%d channels of %+v were split wrongly with seed %d; portable is %t", shape.Channels, shape.Sample, seed, splitter.portable)
			}
		}
	})
}
