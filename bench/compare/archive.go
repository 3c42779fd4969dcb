package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

// archive is a serving daemon whose files are written as tiering would write them: one a partition for each shot.
type archive struct {
	*daemon
	digitizer *bench.Digitizer
	shots     int
}

func (a *archive) write(ref coldfile.Ref, schema *topology.Schema) (writer *coldfile.Writer, finish func()) {
	check(os.MkdirAll(filepath.Join(a.cold, ref.Folder()), 0o700))
	file := must(os.Create(filepath.Join(a.cold, ref.Name())))
	buffered := bufio.NewWriter(file)
	writer = coldfile.NewWriter(buffered, schema, 1<<40)
	return writer, func() {
		check(writer.Close(&coldfile.Progress{}))
		check(buffered.Flush())
		check(file.Close())
	}
}

func shotStart(shot int) int64 { return time.Date(2020, 1, 1, 0, shot, 0, 0, time.UTC).UnixNano() }

func (a *archive) addShot(rows int) {
	const partitions = 4
	schema := &topology.Schema{Key: "coil_id", Counts: true, Fields: []topology.Field{{Name: topology.CountsColumn, Type: topology.Int16, Unit: "V"}}}
	var writers [partitions]*coldfile.Writer
	for partition := range writers {
		var finish func()
		writers[partition], finish = a.write(coldfile.Ref{Topic: a.topic("counts"), Partition: int32(partition), Number: int64(a.shots)}, schema)
		defer finish()
	}
	for first := 0; first < rows; first += 40_000 {
		for channel, counts := range a.digitizer.NextColumns(min(rows-first, 40_000)) {
			b := block.New(schema, block.Series{Key: fmt.Sprint("M", channel), Shot: fmt.Sprint(a.shots), ShotInferred: true, Unit: "V", Slope: bench.VoltsPerCount})
			b.Rows, b.StartNS, b.RateHz, b.Columns[0].Data = len(counts)/2, shotStart(a.shots)+int64(first)*1000, 1e6, counts
			check(writers[kafka.PartitionOf(b.Key, partitions)].Add(block.Chunk{Block: b}))
		}
	}
	a.shots++
}

// newArchive has so many shots, each with the rows that a function gives.
func newArchive(shots int, rowsOf func(shot int) int) *archive {
	return newArchiveOf(setup{services: "serve"}, shots, rowsOf)
}

// newArchiveOf writes no file for a shot without rows.
func newArchiveOf(s setup, shots int, rowsOf func(shot int) int) *archive {
	a := &archive{daemon: start(s), digitizer: bench.NewDigitizer(channels)}
	schema := &topology.Schema{Key: topology.ShotColumn, Fields: []topology.Field{{Name: topology.ShotStart, Type: topology.Timestamp}}}
	announcements, finish := a.write(coldfile.Ref{Topic: topology.ShotsName(a.machine)}, schema)
	defer finish()
	for shot := range shots {
		if rows := rowsOf(shot); rows > 0 {
			a.addShot(rows)
		}
		b := block.New(schema, block.Series{Key: fmt.Sprint(shot)})
		b.Rows, b.Times = 1, []int64{shotStart(shot)}
		b.Columns[0].Data = block.Bytes(b.Times)
		check(announcements.Add(block.Chunk{Block: b}))
	}
	return a
}

// ask fills in the median milliseconds that test/bench_read.py prints for a question.
func (d *daemon) ask(question string, shot int, milliseconds ...any) {
	script := exec.CommandContext(ctx, *python, "test/bench_read.py", question, d.url, d.cold, d.topic("counts"), fmt.Sprint(shot))
	script.Stderr = os.Stderr
	must(fmt.Sscan(string(must(script.Output())), milliseconds...))
}

// compareArchives keeps the shots that are not read short, or the larger archive would take 9 GB.
func compareArchives() []row {
	measure := func(shots int) (ours, duckDB float64) {
		a := newArchive(shots, func(shot int) int {
			if shot == shots/2 {
				return 40_000
			}
			return 100
		})
		defer a.stop()
		began := time.Now()
		must(a.try(http.MethodGet, "/v1/samples/"+a.topic("counts")+"?key=M7&shot=0", nil))
		fmt.Printf("  the index of %d shots was built in %.1f s\n", shots, time.Since(began).Seconds())
		a.ask("channel", shots/2, &ours, &duckDB)
		return ours, duckDB
	}
	few, duckDBOfFew := measure(100)
	many, duckDB := measure(10_000)
	return []row{
		{"a channel of one of 10,000 shots", many, "of one of 100", few, "ms", 0, 2},
		{"a channel of one of 10,000 shots", many, "DuckDB", duckDB, "ms", 0, 1},
		{"a channel of one of 100 shots", few, "DuckDB", duckDBOfFew, "ms", 0, 1},
	}
}

// compareShot reads a shot of 32 million counts while it is in Kafka, and again once it is in Parquet.
func compareShot() []row {
	d := start(setup{})
	defer d.stop()
	must(d.try(http.MethodPut, "/v1/shots/"+d.machine+"/1", []byte(`{"start": "now"}`)))
	sent := d.deliverFrames(bench.NewDigitizer(channels), 32_000_000)
	var countsInKafka, valuesInKafka, counts, values, plot, pyarrow float64
	d.ask("kafka", 1, &countsInKafka, &valuesInKafka)

	tierer := start(setup{broker: d.broker, machine: d.machine, services: "tier", cold: d.cold})
	tierer.flush()
	tierer.inParquet("counts").mustEqual(sent.contents, "Parquet")
	defer tierer.stop()
	d.ask("parquet", 1, &counts, &values, &plot, &pyarrow)
	const baseline = "pyarrow on the counts"
	return []row{
		{"a shot's counts to NumPy, from Parquet", counts, baseline, pyarrow, "ms", 0, 2},
		{"a shot's counts to NumPy, from Kafka", countsInKafka, baseline, pyarrow, "ms", 0, 3},
		{"the same as volts, from Parquet", values, baseline, pyarrow, "ms", 0, 0},
		{"the same as volts, from Kafka", valuesInKafka, baseline, pyarrow, "ms", 0, 0},
		{"a plot of that shot", plot, baseline, pyarrow, "ms", 0, 1},
	}
}

func compareLargeResult() []row {
	a := newArchive(11, func(int) int { return 1_000_000 })
	defer a.stop()
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, a.url+"/v1/samples/"+a.topic("counts")+"?format=arrow", nil)))
	check(err)
	defer response.Body.Close()
	size := must(io.Copy(io.Discard, response.Body))
	return []row{
		{fmt.Sprintf("a result of %.1f GiB", float64(size)/(1<<30)), peakOf(a.process), "the limit", 256, "MiB resident", 0, 1},
	}
}
