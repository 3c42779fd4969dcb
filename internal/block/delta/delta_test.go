package delta

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go/encoding/delta"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// signals returns values of every length around a block's edges, and of every width of difference.
func signals[T Integer](random *rand.Rand) (all [][]T) {
	least, greatest := limits[T]()
	shapes := []func(i int) T{
		func(int) T { return greatest },
		func(i int) T { return T(7 * i) },
		func(i int) T { return []T{least, greatest}[i%2] },
		func(int) T { return []T{least, greatest, 0, 1}[random.IntN(4)] },
		func(i int) T { return []T{0, 32766, 0, 32767, 0, greatest, 1, least}[i/100%8] }, // steps at the edge of 16 bits
		func(i int) T { return []T{greatest, 3}[min(i%201, 1)] },                         // a spike in one miniblock
	}
	for width := 1; width <= 32; width++ {
		walk := uint32(0)
		shapes = append(shapes, func(int) T {
			walk += random.Uint32()>>(32-width) - 1<<(width-1)
			return T(walk)
		})
	}
	for _, shape := range shapes {
		for _, length := range []int{1, 2, 15, 16, 17, 64, 65, 66, 128, 129, 130, 193, 194, 257, 1000, 1 + random.IntN(3000)} {
			values := make([]T, length)
			for i := range values {
				values[i] = shape(i)
			}
			all = append(all, values)
		}
	}
	return all
}

func limits[T Integer]() (least, greatest T) {
	for greatest<<1|1 > greatest {
		greatest = greatest<<1 | 1
	}
	return greatest + 1, greatest
}

func widened[T Integer](values []T) (wide []int32) {
	for _, value := range values {
		wide = append(wide, int32(value))
	}
	return wide
}

func checkAgainstParquetGo[T Integer](t *testing.T) {
	for i, values := range signals[T](rand.New(rand.NewPCG(1, 2))) {
		packed := Append([]byte("kept"), values)
		if !bytes.HasPrefix(packed, []byte("kept")) {
			t.Fatalf("signal %d overwrote what it was appended to", i)
		}
		packed = packed[len("kept"):]
		decoded, err := new(parquetgo.BinaryPackedEncoding).DecodeInt32(nil, packed)
		if err != nil || !slices.Equal(decoded, widened(values)) {
			t.Fatalf("parquet-go reads signal %d otherwise (%v)", i, err)
		}
		theirs, err := new(parquetgo.BinaryPackedEncoding).EncodeInt32(nil, widened(values))
		testenv.Must(t, err)
		for writer, stream := range map[string][]byte{"our": packed, "parquet-go's": theirs} {
			unpacked := make([]T, len(values))
			count, err := Count(stream)
			if err != nil || count != len(values) || Unpack(unpacked, slices.Clip(stream)) != nil || !slices.Equal(unpacked, values) {
				t.Fatalf("%s stream of signal %d unpacks otherwise (%v)", writer, i, err)
			}
		}
		for _, wanted := range []T{values[0], values[len(values)/2], values[len(values)-1], 12345} {
			if got, want := Index(values, wanted), slices.Index(values, wanted); got != want {
				t.Fatalf("signal %d has %d first at %d, and not at %d", i, wanted, want, got)
			}
		}
		if least, greatest := Extremes(values); least != slices.Min(values) || greatest != slices.Max(values) {
			t.Fatalf("signal %d has the extremes %d and %d, and not %d and %d", i, slices.Min(values), slices.Max(values), least, greatest)
		}
	}
}

func TestEveryTypeAgreesWithParquetGo(t *testing.T) {
	t.Run("int16", checkAgainstParquetGo[int16])
	t.Run("uint16", checkAgainstParquetGo[uint16])
	t.Run("int32", checkAgainstParquetGo[int32])
	t.Run("uint32", checkAgainstParquetGo[uint32])
}

func TestAStreamThatIsCutOrPaddedIsRefused(t *testing.T) {
	values := make([]int16, 300)
	for i := range values {
		values[i] = int16(i * i)
	}
	packed := Append(nil, values)
	for length := range packed {
		if _, err := Count(packed[:length]); err == nil || Unpack(values, packed[:length:length]) == nil {
			t.Fatalf("the first %d of %d bytes pass for a stream", length, len(packed))
		}
	}
	if _, err := Count(append(packed, 0)); err == nil || Unpack(values[1:], packed) == nil {
		t.Error("a stream passes with a byte too many, or for too few values")
	}
}

// FuzzUnpack checks that whatever Count lets pass can be unpacked, and packs to the same values.
func FuzzUnpack(f *testing.F) {
	for _, values := range signals[int32](rand.New(rand.NewPCG(3, 4)))[:200] {
		f.Add(Append(nil, values))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		count, err := Count(data)
		if err != nil {
			return
		}
		values, again := make([]int32, count), make([]int32, count)
		testenv.Must(t, Unpack(values, data))
		if testenv.Must(t, Unpack(again, Append(nil, values))); !slices.Equal(values, again) {
			t.Error("the values changed when they were packed again")
		}
	})
}

func BenchmarkDelta(b *testing.B) {
	for _, noise := range []int{32, 1 << 16} {
		values := make([]int16, 16<<10)
		for i := range values {
			values[i] = int16(rand.IntN(noise))
		}
		packed := Append(nil, values)
		for name, step := range map[string]func(){
			"pack":     func() { packed = Append(packed[:0], values) },
			"unpack":   func() { testenv.Must(b, Unpack(values, packed)) },
			"extremes": func() { Extremes(values) },
		} {
			b.Run(fmt.Sprintf("%s/noise=%d", name, noise), func(b *testing.B) {
				for b.Loop() {
					step()
				}
				b.ReportMetric(float64(b.N*len(values))/b.Elapsed().Seconds()/1e6, "Msamples/s")
			})
		}
	}
}
