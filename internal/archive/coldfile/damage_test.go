package coldfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/topology"
)

const damagedName = "m.d.probe/p3/0000000007.parquet"

func smallFile(t *testing.T) []byte {
	schema := &topology.Schema{Key: "k", Fields: []topology.Field{{Name: "n", Type: topology.Int16}, {Name: "x", Type: topology.Float32}, {Name: "a", Type: topology.Uint8, Shape: []int{2}}}}
	b := block.New(schema, block.Series{Key: "a"})
	b.Rows, b.Times = 3, []int64{10, 20, 35}
	b.Columns[0].Data = block.Bytes([]int16{-1, 2, 300})
	b.Columns[1].Data = block.Bytes([]float32{0.5, -2})
	b.Columns[1].AppendNull()
	b.Columns[2].Data = []byte{1, 2, 3, 4, 5, 6}
	var out bytes.Buffer
	w := NewWriter(&out, schema, 1<<20)
	testenv.Must(t, errors.Join(w.Add(block.Chunk{Block: b}), w.Close(&Progress{Next: 7})))
	return out.Bytes()
}

// checkedRows reads a file as a read does: it verifies each row group before it decodes any.
// A read has sent rows by the time that it decodes, so an error then is wrapped in errTooLate.
func checkedRows(source io.ReaderAt, size int) (rows []string, err error) {
	file, err := Read(source, Ref{Topic: "m.d.probe", Partition: 3, Number: 7, Size: int64(size)})
	if err != nil {
		return nil, err
	}
	runs, err := file.Runs()
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if err := file.Verify(run.Group); err != nil {
			return nil, err
		}
	}
	err = file.Each(func(b *block.Block) error {
		rows = append(rows, blocktest.Rows(b)...)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errTooLate, err)
	}
	return rows, nil
}

var errTooLate = errors.New("after the checks had passed")

func TestAnyFlippedBitIsHarmlessOrAnErrorThatNamesTheFile(t *testing.T) {
	t.Parallel()
	file := smallFile(t)
	want, err := checkedRows(bytes.NewReader(file), len(file))
	testenv.Must(t, err)
	noticed := 0
	for bit := range 8 * len(file) {
		flipped := bytes.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		got, err := checkedRows(bytes.NewReader(flipped), len(flipped))
		switch {
		case err == nil && !slices.Equal(got, want):
			t.Errorf("bit %d of byte %d of %d changed the rows to %q", bit%8, bit/8, len(file), got)
		case err == nil:
		case errors.Is(err, errTooLate) || !strings.Contains(err.Error(), damagedName) || !errors.Is(err, ErrDamaged) && !errors.Is(err, formatversion.ErrNewer):
			t.Errorf("bit %d of byte %d gave the error %v", bit%8, bit/8, err)
		default:
			noticed++
		}
	}
	if len(want) != 3 || noticed < 4*len(file) {
		t.Errorf("%d flips in %d bytes were noticed, in a file of %d rows", noticed, len(file), len(want))
	}
}

func TestAFileThatAnotherProgramRewroteIsNamed(t *testing.T) {
	type row struct {
		Time int64   `parquet:"time"`
		Key  string  `parquet:"k"`
		N    int16   `parquet:"n"`
		X    float32 `parquet:"x"`
	}
	original := smallFile(t)
	source, err := parquetgo.OpenFile(bytes.NewReader(original), int64(len(original)))
	testenv.Must(t, err)
	for _, keepsMetadata := range []bool{true, false} {
		var rewritten bytes.Buffer
		w := parquetgo.NewGenericWriter[row](&rewritten, parquetgo.CreatedBy("compactor", "1.0", "abc"))
		for _, pair := range source.Metadata().KeyValueMetadata {
			if keepsMetadata {
				w.SetKeyValueMetadata(pair.Key, pair.Value)
			}
		}
		_, err = w.Write([]row{{Time: 10, Key: "a", N: -1, X: 0.5}})
		testenv.Must(t, errors.Join(err, w.Close()))
		_, err = checkedRows(bytes.NewReader(rewritten.Bytes()), rewritten.Len())
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), damagedName) || !strings.Contains(err.Error(), `another program ("compactor`) {
			t.Errorf("got %v", err)
		}
	}
}

// failingStore fails every read that starts before an offset.
type failingStore struct {
	*bytes.Reader
	before int64
}

func (s failingStore) ReadAt(into []byte, at int64) (int, error) {
	if at < s.before {
		return 0, io.ErrClosedPipe
	}
	return s.Reader.ReadAt(into, at)
}

func TestAStoreThatFailsIsNotTakenForADamagedFile(t *testing.T) {
	file := smallFile(t)
	for part, before := range map[string]int{"the footer": len(file), "a page": 10} {
		_, err := checkedRows(failingStore{bytes.NewReader(file), int64(before)}, len(file))
		if !errors.Is(err, io.ErrClosedPipe) || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), damagedName) {
			t.Errorf("a failure to fetch %s gave %v", part, err)
		}
	}
}
