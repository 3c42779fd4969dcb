package zstdframe

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func noise(random *rand.Rand, size, values int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.IntN(values))
	}
	return data
}

func TestAnyMixOfBlocksDecodes(t *testing.T) {
	decoder, err := zstd.NewReader(nil)
	testenv.Must(t, err)
	defer decoder.Close()
	testenv.Seeds(t, 100, func(t *testing.T, random *rand.Rand) {
		var data []byte
		for range 1 + random.IntN(8) {
			size := []int{1, 11, 1023, blockSize, 1 + random.IntN(3*blockSize)}[random.IntN(5)]
			data = append(data, noise(random, size, []int{1, 2, 40, 256}[random.IntN(4)])...)
		}
		for _, frame := range [][]byte{appendLiterals([]byte("x"), data), Append([]byte("x"), data), appendWords([]byte("x"), data, 0, nil)} {
			if decoded, err := decoder.DecodeAll(frame[1:], nil); err != nil || !bytes.Equal(decoded, data) {
				t.Fatalf("%d bytes came back as %d: %v", len(data), len(decoded), err)
			}
		}
	})
}

func TestThePortablePathWritesTheSameBits(t *testing.T) {
	native := hasBMI2
	defer func() { hasBMI2 = native }()
	testenv.Seeds(t, 50, func(t *testing.T, random *rand.Rand) {
		data := make([]byte, 1024+random.IntN(2*blockSize))
		for i := range data {
			data[i] = byte(random.ExpFloat64() * 3) // so that some codes are the longest
		}
		hasBMI2 = native
		fast := appendLiterals(nil, data)
		hasBMI2 = false
		if expanded, err := AppendExpanded(nil, fast); err != nil || !bytes.Equal(expanded, data) || !bytes.Equal(fast, appendLiterals(nil, data)) {
			t.Fatalf("%d bytes differ: %v", len(data), err)
		}
	})
}

func TestNoiseIsCodedAndRepeatsAreStillFound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	if hiss := noise(random, 1<<20, 16); !bytes.Equal(Append(nil, hiss), appendLiterals(nil, hiss)) || len(Append(nil, hiss)) > len(hiss)*6/10 {
		t.Errorf("noise of 4 bits a byte took %d bytes", len(Append(nil, hiss)))
	}
	if frame := Append(nil, bytes.Repeat(noise(random, 512, 256), 2048)); len(frame) > 1<<20/50 {
		t.Errorf("repeated records took %d bytes", len(frame))
	}
}

func TestPagesThatShareACodeComeBackAndShrink(t *testing.T) {
	testenv.Seeds(t, 50, func(t *testing.T, random *rand.Rand) {
		var pages [][]byte
		for range 1 + random.IntN(4) {
			page, spread, period := make([]byte, []int{5, 3000, 30_000, 140_000}[random.IntN(4)]), []int{1, 3, 40, 256}[random.IntN(4)], 1+random.IntN(2)*1e6+50
			for i := range page {
				if page[i] = byte(random.IntN(spread)); i >= period {
					page[i] = page[i-period]
				}
			}
			pages = append(pages, page)
		}
		var compressor Pages
		compressor.Learn(bytes.Join(pages, nil))
		for _, page := range pages {
			frame := compressor.Append(nil, page)
			if expanded, err := AppendExpanded(nil, frame); err != nil || !bytes.Equal(expanded, page) {
				t.Fatalf("a page of %d bytes came back as %d: %v", len(page), len(expanded), err)
			}
			if alone := len(pages) == 1; len(frame) > len(page)+32 || alone && len(page) > 5 && slices.Max(page) < 40 && len(frame) > 3*len(page)/4 {
				t.Errorf("a page of %d bytes takes %d", len(page), len(frame))
			}
		}
	})
}

func TestAByteThatTheCountSkipsStillHasACode(t *testing.T) {
	testenv.Seeds(t, 200, func(t *testing.T, random *rand.Rand) {
		data := noise(random, 3*blockSize-random.IntN(100), 20)
		data[len(data)-1-random.IntN([]int{64, len(data)}[random.IntN(2)])] = byte(20 + random.IntN(236))
		frame := appendLiterals(nil, data)
		if expanded, err := AppendExpanded(nil, frame); err != nil || !bytes.Equal(expanded, data) || len(frame) > len(data)*6/10 {
			t.Fatalf("%d bytes took %d, and came back as %d: %v", len(data), len(frame), len(expanded), err)
		}
	})
}

func TestACodeIsKeptOnlyWhileItSuits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	loud, quiet := noise(random, 4*blockSize, 128), noise(random, 4*blockSize, 4)
	apart := len(appendLiterals(nil, loud)) + len(appendLiterals(nil, quiet))
	if together := len(appendLiterals(nil, slices.Concat(loud, quiet))); together > apart {
		t.Errorf("a quiet stretch after a loud one makes %d bytes, where the two take %d apart", together, apart)
	}
}
