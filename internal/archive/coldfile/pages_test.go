package coldfile

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/topology"
)

// pagedFile has a row group for each key, with a page for each list of counts.
func pagedFile(t *testing.T, pagesByKey map[string][][]int16) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, blocktest.Counts, 1<<30)
	for key, pages := range pagesByKey {
		start := int64(0)
		for _, counts := range pages {
			testenv.Must(t, w.Add(blocktest.Packed(key, start, counts)))
			start += 1000 * int64(len(counts))
		}
	}
	testenv.Must(t, w.Close(&Progress{}))
	return out.Bytes()
}

func TestParquetGoFindsSplicedPagesByThePageIndex(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pages := [][]int16{blocktest.Noise(random, 9000), blocktest.Noise(random, 20_000), blocktest.Noise(random, 300)}
	pages[1][777], pages[2][0] = 32767, -32768
	data := pagedFile(t, map[string][][]int16{"a": pages})
	file, err := parquetgo.OpenFile(bytes.NewReader(data), int64(len(data)))
	testenv.Must(t, err)
	leaf, _ := file.Schema().Lookup(topology.CountsColumn)
	chunk := file.RowGroups()[0].ColumnChunks()[leaf.ColumnIndex]
	extremes, extremesErr := chunk.ColumnIndex()
	places, placesErr := chunk.OffsetIndex()
	testenv.Must(t, errors.Join(extremesErr, placesErr))
	reader := chunk.Pages()
	defer reader.Close()
	for i, want := range slices.Backward(pages) {
		testenv.Must(t, reader.SeekToRow(places.FirstRowIndex(i)))
		page, err := reader.ReadPage()
		testenv.Must(t, err)
		counts := page.Data()
		if !slices.Equal(counts.Int32(), block.AppendAs[int32](nil, topology.Int16, block.Bytes(want))) {
			t.Errorf("page %d has other counts", i)
		}
		if least, greatest := extremes.MinValue(i).Int32(), extremes.MaxValue(i).Int32(); least != int32(slices.Min(want)) || greatest != int32(slices.Max(want)) {
			t.Errorf("page %d has the extremes %d and %d", i, least, greatest)
		}
	}
}

// checkedPages reads every run by its pages, as a read of a window does, and describes all that it relied on.
func checkedPages(source io.ReaderAt, size int) (found string, err error) {
	file, err := Read(source, Ref{Topic: "m.d.probe", Size: int64(size)})
	if err != nil {
		return "", err
	}
	runs, err := file.Runs()
	for _, run := range runs {
		pages, err := file.Pages(run.Group)
		if err == nil && pages == nil { // a read would take it for a row group of the first release
			err = file.Verify(run.Group)
			if _, groupErr := file.Group(run.Group); err == nil {
				err = fmt.Errorf("%w: %w", errTooLate, groupErr)
			}
		}
		if err := errors.Join(err, file.VerifyPages(pages)); err != nil {
			return "", err
		}
		counts, err := file.AppendCounts(nil, pages)
		if err != nil {
			return "", fmt.Errorf("%w: %w", errTooLate, err)
		}
		found += fmt.Sprintln(run.Key, run.First, run.Last, pages, crc32.ChecksumIEEE(counts))
	}
	return found, err
}

func TestNoFlippedBitChangesAPageOrWhatTheIndexSaysOfIt(t *testing.T) {
	t.Parallel()
	withSpike := func(spike int16) []int16 { return append(make([]int16, 9000), spike) }
	file := pagedFile(t, map[string][][]int16{"a": {withSpike(5), withSpike(-7)}, "b": {withSpike(100), withSpike(3)}})
	want, err := checkedPages(bytes.NewReader(file), len(file))
	testenv.Must(t, err)
	noticed := 0
	unsummed := bytes.Index(file, []byte(sumKey)) // the rest of the footer has a checksum, and a test, of its own
	for bit := range 8 * unsummed {
		flipped := bytes.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		switch got, err := checkedPages(bytes.NewReader(flipped), len(flipped)); {
		case err == nil && got != want:
			t.Errorf("bit %d of byte %d of %d changed\n%s to\n%s", bit%8, bit/8, len(file), want, got)
		case err == nil:
		case errors.Is(err, errTooLate) || !errors.Is(err, ErrDamaged) && !errors.Is(err, formatversion.ErrNewer):
			t.Errorf("bit %d of byte %d of %d gave the error %v", bit%8, bit/8, len(file), err)
		default:
			noticed++
		}
	}
	if noticed < 2*unsummed {
		t.Errorf("only %d flips in %d bytes were noticed", noticed, len(file))
	}
}
