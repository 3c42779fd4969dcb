package coldfile

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
)

func randomFile(t testing.TB, random *rand.Rand, mostBlocks int) (file []byte, rows []string) {
	var out bytes.Buffer
	schema := blocktest.Schema(random)
	writer := NewWriter(&out, schema, []int64{1 << 10, 1 << 30}[random.IntN(2)])
	for range 1 + random.IntN(mostBlocks) {
		b := blocktest.Block(random, schema, 40)
		rows = append(rows, blocktest.Rows(b)...)
		testenv.Must(t, writer.Add(block.Chunk{Block: b}))
	}
	testenv.Must(t, writer.Close(&Progress{Next: 7}))
	return out.Bytes(), rows
}

func readAll(data []byte, visit func(*block.Block)) error {
	file, err := Read(bytes.NewReader(data), Ref{Size: int64(len(data))})
	if err != nil {
		return err
	}
	_, err = file.Progress()
	return errors.Join(err, file.Each(func(b *block.Block) error {
		visit(b)
		return nil
	}))
}

func TestAnyBlocksSurviveAFile(t *testing.T) {
	testenv.Seeds(t, 300, func(t *testing.T, random *rand.Rand) {
		file, want := randomFile(t, random, 20)
		var got []string
		testenv.Must(t, readAll(file, func(run *block.Block) {
			if got = append(got, blocktest.Rows(run)...); !slices.IsSorted(run.Times) {
				t.Error("a run is out of time order")
			}
		}))
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Fatalf("got  %q\nwant %q", got, slices.Sorted(slices.Values(want)))
		}
	})
}

func TestAChangedDigitInTheFooterIsNoticed(t *testing.T) {
	file, _ := randomFile(t, rand.New(rand.NewPCG(1, 1)), 1)
	changed := bytes.Replace(file, []byte(`"next_offset":7`), []byte(`"next_offset":8`), 1)
	if err := readAll(changed, func(*block.Block) {}); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	for seed := range uint64(8) {
		file, _ := randomFile(f, rand.New(rand.NewPCG(seed, 0)), 1)
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		_ = readAll(file, func(run *block.Block) {
			if rows := blocktest.Rows(run); len(rows) == 0 {
				t.Error("an empty run was returned")
			}
		})
	})
}
