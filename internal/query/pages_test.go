package query_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

const pageRows, countsFile = 10_000, "data/cold/m.d.counts/p0/0000000000.parquet"

// startWithPages puts counts in Kafka a page a record, a microsecond apart from time 0 and with a slope of -2.
// Every seventh record is in Arrow, as the first release wrote it.
func startWithPages(t *testing.T, counts []int16) *daemontest.Rig {
	return startWithPagesUnder(t, "", counts)
}

func startWithPagesUnder(t *testing.T, limits string, counts []int16) *daemontest.Rig {
	r := daemontest.Start(t, limits+daemontest.Config)
	r.Flush()
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Broker.Address()), kgo.DefaultProduceTopic("m.d.counts"))
	testenv.Must(t, err)
	defer client.Close()
	for from := 0; from < len(counts); from += pageRows {
		b := blocktest.Packed("a", int64(from)*1000, counts[from:from+pageRows]).Unpack()
		b.Slope = -2
		stamp := record.Stamp{Source: "other", Numbers: sequence.Range{From: uint64(from), To: uint64(from + pageRows)}}
		each := &kgo.Record{Key: []byte("a"), Value: parquet.AppendRecord(nil, b), Headers: stamp.Headers(record.Parquet)}
		if from/pageRows%7 == 3 {
			each.Value, each.Headers = b.AppendArrow(nil), stamp.Headers(record.Arrow)
		}
		testenv.Must(t, client.ProduceSync(t.Context(), each).FirstErr())
	}
	return r
}

// readRows returns the place of each sample that a read gives, once it has checked the sample's value.
func readRows(r *daemontest.Rig, counts []int16, parameters string) (rows []int) {
	r.T.Helper()
	result := r.Call("GET", "/v1/samples/m.d.counts?"+parameters, "")
	values := daemontest.Column(r.T, result, "value")
	for i, text := range daemontest.Column(r.T, result, "time") {
		at, err := block.ParseTime(text)
		testenv.Must(r.T, err)
		if value, _ := strconv.ParseFloat(values[i], 64); at%1000 != 0 || value != -2*float64(counts[at/1000]) {
			r.T.Fatalf("%s gives %s at %d ns", parameters, values[i], at)
		}
		rows = append(rows, int(at/1000))
	}
	return rows
}

// thinnedRows is what a plot of four or more points keeps of some rows, by looking at every one of them.
func thinnedRows(counts []int16, from, to, points int) []int {
	width, kept := 1000*(to-1-from)/((points-2)/2)+1, []int{from, to - 1}
	for start, end := from, from; start < to; start = end {
		for end < to && 1000*(end-from)/width == 1000*(start-from)/width {
			end++
		}
		stretch := counts[start:end]
		kept = append(kept, start+slices.Index(stretch, slices.Max(stretch)), start+slices.Index(stretch, slices.Min(stretch)))
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

func TestWindowsAndPlotsOfPagesEqualThoseOfEverySample(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	counts := blocktest.Noise(random, 130*pageRows) // more than one row group
	for range 40 {
		counts[random.IntN(len(counts))] = int16(random.IntN(4001) - 2000)
	}
	const spike = 777_777
	counts[spike] = -30_000
	r := startWithPages(t, counts)
	inBothTiers(r, func() {
		for _, edge := range []int{1, pageRows, 3 * pageRows, 105 * pageRows, len(counts) - 1} {
			for _, window := range [][2]int{{edge - 1, edge}, {edge - 1, edge + 1}, {edge, edge + 1}} {
				got := readRows(r, counts, fmt.Sprintf("from=%d&to=%d", 1000*window[0]-1, 1000*window[1]))
				if len(got) != window[1]-window[0] || got[0] != window[0] {
					t.Errorf("the rows %v came as %v", window, got)
				}
			}
		}
		for _, rows := range []int{5, 50_000} { // too few to be thinned
			if got := readRows(r, counts, fmt.Sprintf("to=%d&points=50000", 1000*rows)); len(got) != rows || !slices.IsSorted(got) || got[rows-1] != rows-1 {
				t.Errorf("a plot of the first %d rows has %d", rows, len(got))
			}
		}
		for _, points := range []int{4, 10, 30, 2000} {
			for _, reach := range []int{5000, 150_000, spike} {
				from, to := spike-1-random.IntN(reach), min(spike+2000+random.IntN(reach), len(counts))
				got := readRows(r, counts, fmt.Sprintf("from=%d&to=%d&points=%d", 1000*from, 1000*to, points))
				if want := thinnedRows(counts, from, to, points); !slices.Equal(got, want) || !slices.Contains(got, spike) {
					t.Errorf("%d points of the rows from %d to %d are\n%v, want\n%v", points, from, to, got, want)
				}
			}
		}
	})
}

func TestAPlotThatOutgrowsItsTurnIsStillWhole(t *testing.T) {
	t.Parallel()
	const points, rows = 700_000, 80 * pageRows // at 20 bytes a point, more than the 12 MiB of the least turn
	counts := blocktest.Noise(rand.New(rand.NewPCG(1, 1)), rows)
	r := startWithPagesUnder(t, leastMemory, counts)
	r.Flush()
	if got, want := readRows(r, counts, fmt.Sprint("points=", points)), thinnedRows(counts, 0, rows, points); !slices.Equal(got, want) {
		t.Errorf("the plot has %d rows, which differ from the %d that it should have", len(got), len(want))
	}
}

func TestAReadOpensOnlyThePagesThatItNeeds(t *testing.T) {
	t.Parallel()
	counts := blocktest.Noise(rand.New(rand.NewPCG(1, 1)), 20*pageRows)
	counts[55_000], counts[155_000] = 900, -900
	r := startWithPages(t, counts)
	r.Flush()
	damage := func(page int) {
		data, err := os.ReadFile(r.Path(countsFile))
		testenv.Must(t, err)
		file, err := coldfile.Read(bytes.NewReader(data), coldfile.Ref{Size: int64(len(data))})
		testenv.Must(t, err)
		pages, err := file.Pages(0)
		testenv.Must(t, err)
		data[pages[page].Offset+100] ^= 1
		testenv.Must(t, os.WriteFile(r.Path(countsFile), data, 0o600))
	}
	refused := func(parameters string) {
		r.Refused("GET", "/v1/samples/m.d.counts?"+parameters, "", http.StatusInternalServerError, "0000000000.parquet")
	}
	damage(8)
	if got := readRows(r, counts, "points=4"); !slices.Equal(got, []int{0, 55_000, 155_000, len(counts) - 1}) {
		t.Errorf("a plot that has no need of the damaged page gives the rows %v", got)
	}
	if got := readRows(r, counts, "from=79999000&to=80000000"); !slices.Equal(got, []int{79_999}) {
		t.Errorf("the row before the damaged page comes as %v", got)
	}
	refused("from=79999000&to=80000001")
	refused("points=2000")
	refused("")
	damage(5)
	refused("points=4")
}
