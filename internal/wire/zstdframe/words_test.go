package zstdframe

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// scaledCounts returns records of float64 that take about so many values, with headers of any length between them.
func scaledCounts(random *rand.Rand, records, longest int, spread float64) (data []byte, ends []int) {
	for range records {
		data = append(data, noise(random, random.IntN(40), 256)...)
		for range 1 + random.IntN(longest) {
			data = binary.LittleEndian.AppendUint64(data, math.Float64bits(math.Round(random.NormFloat64()*spread)*0.000305176))
		}
		ends = append(ends, len(data))
	}
	return data, ends
}

func TestFramesOfWordsDecode(t *testing.T) {
	testenv.Seeds(t, 300, func(t *testing.T, random *rand.Rand) {
		var data []byte
		var ends []int
		for range 1 + random.IntN(3) {
			part, partEnds := scaledCounts(random, 1+random.IntN(5), []int{2, 100, 20_000}[random.IntN(3)], []float64{0, 3, 300, 1e5, 1e9}[random.IntN(5)])
			for _, end := range partEnds {
				ends = append(ends, len(data)+end)
			}
			data = append(data, part...)
		}
		from, to := random.IntN(2)*random.IntN(len(data)), len(data)
		to -= random.IntN(2) * random.IntN(to-from)
		if expanded, err := AppendExpanded(nil, appendWords(nil, data[:to], from, ends)); err != nil || !bytes.Equal(expanded, data[from:to]) {
			t.Fatalf("%d bytes came back as %d: %v", to-from, len(expanded), err)
		}
	})
}

func TestThePortablePathWritesTheSameWords(t *testing.T) {
	native := hasBMI2
	defer func() { hasBMI2 = native }()
	testenv.Seeds(t, 50, func(t *testing.T, random *rand.Rand) {
		data, ends := scaledCounts(random, 1+random.IntN(5), 20_000, []float64{0, 3, 300, 1e5}[random.IntN(4)])
		hasBMI2 = native
		fast := appendWords(nil, data, 0, ends)
		if hasBMI2 = false; !bytes.Equal(fast, appendWords(nil, data, 0, ends)) {
			t.Fatalf("the frames of %d bytes differ", len(data))
		}
	})
}

func FuzzWords(f *testing.F) {
	data, ends := scaledCounts(rand.New(rand.NewPCG(1, 1)), 2, 200, 3)
	f.Add(data, uint16(ends[0]))
	f.Fuzz(func(t *testing.T, data []byte, end uint16) {
		data = append(data, 0)
		if expanded, err := AppendExpanded(nil, appendWords(nil, data, 0, []int{int(end)})); err != nil || !bytes.Equal(expanded, data) {
			t.Fatalf("%d bytes came back as %d: %v", len(data), len(expanded), err)
		}
	})
}

func TestScaledCountsTakeNoMoreThanTheGeneralSearchMakesOfThem(t *testing.T) {
	for _, spread := range []float64{5, 50, 200} {
		data, ends := scaledCounts(rand.New(rand.NewPCG(1, 1)), 30, 8000, spread)
		frame, general := AppendArrays(nil, data, ends), searching().EncodeAll(data, nil)
		if !bytes.Equal(frame, appendWords(nil, data, 0, ends)) || len(frame) > len(general) {
			t.Errorf("with a spread of %g they take %d bytes, against %d", spread, len(frame), len(general))
		}
	}
}

func BenchmarkScaledCounts(b *testing.B) {
	data, ends := scaledCounts(rand.New(rand.NewPCG(1, 1)), 30, 8000, 20)
	var frame []byte
	for name, compress := range map[string]func(){
		"words":   func() { frame = AppendArrays(frame[:0], data, ends) },
		"general": func() { frame = searching().EncodeAll(data, frame[:0]) },
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				compress()
			}
			b.ReportMetric(float64(len(frame))/float64(len(data)/wordSize), "bytes/sample")
		})
	}
}
