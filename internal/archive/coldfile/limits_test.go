package coldfile

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

var countsSchema = &topology.Schema{Key: "probe", Counts: true, Fields: []topology.Field{{Name: topology.CountsColumn, Type: topology.Int8}}}

// silence returns evenly spaced zeros, which compress to almost nothing.
func silence(channel, firstRow, rows int) *block.Block {
	const period = 100_000
	b := block.New(countsSchema, block.Series{Key: fmt.Sprint("ch", channel), Slope: 1})
	b.Rows, b.StartNS, b.RateHz = rows, int64(firstRow)*period, 1e9/period
	b.Columns[0].Data = make([]byte, rows)
	return b
}

// A file of quiet channels never reaches its size, so only the writer's other limits end it.
func TestAFileOfQuietChannelsEndsBeforeAnyReadersLimit(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	w := NewWriter(&out, countsSchema, 4<<30)
	// Empty row groups are not written, so the quickest way to many groups is a row in each.
	rows := 0
	for ; !w.Full(); rows++ {
		if rows > math.MaxInt16 {
			t.Fatalf("the file is not full with %d row groups", w.table.Groups())
		}
		testenv.Must(t, w.Add(block.Chunk{Block: silence(0, rows, 1)}))
		_, err := w.Flush()
		testenv.Must(t, err)
	}
	// The worst that can follow is a full buffer in which long and short series alternate, since each then gets a row group.
	full, added := w.table.Groups(), 0
	for channel := 0; w.table.Groups() == full; channel++ {
		b := silence(channel, 0, []int{block.LongRun, 1}[channel%2])
		b.Key = fmt.Sprintf("%06d", channel)
		testenv.Must(t, w.Add(block.Chunk{Block: b}))
		added += b.Rows
	}
	testenv.Must(t, w.Close(&Progress{}))

	file, err := Read(bytes.NewReader(out.Bytes()), Ref{Size: int64(out.Len())})
	testenv.Must(t, err)
	if groups := file.table.Groups(); groups < full+2000 || groups > math.MaxInt16 {
		t.Errorf("the file was full with %d row groups, and ended with %d", full, groups)
	}
	runs, err := file.Runs()
	last, lastErr := file.Group(file.table.Groups() - 1)
	testenv.Must(t, errors.Join(err, lastErr))
	indexed := 0
	for _, run := range runs {
		indexed += run.Rows
	}
	if indexed != rows+added || last.Rows != runs[len(runs)-1].Rows {
		t.Errorf("the index has %d of %d rows, and the last row group has %d", indexed, rows+added, last.Rows)
	}
}

func TestAFileEndsAtItsSize(t *testing.T) {
	const fullSize = 64 << 10
	var out bytes.Buffer
	w := NewWriter(&out, countsSchema, fullSize)
	noise := rand.NewChaCha8([32]byte{})
	for row := 0; !w.Full() && row < 10*fullSize; row += 1000 {
		b := silence(0, row, 1000)
		_, _ = noise.Read(b.Columns[0].Data)
		testenv.Must(t, w.Add(block.Chunk{Block: b}))
	}
	testenv.Must(t, w.Close(&Progress{}))
	// The writer expects its buffer to compress by half, which noise does not.
	if out.Len() < fullSize || out.Len() > 3*fullSize {
		t.Errorf("a file that should end at %d bytes has %d", fullSize, out.Len())
	}
}
