package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/block"
)

const frameSamples = 256 << 20

func (d *daemon) deliverFrames(samples int) cost {
	digitizer := bench.NewDigitizer(d.channels)
	return d.deliver("frames", "counts", func(to io.Writer) int { return sendFrames(to, digitizer, samples) })
}

func compareFrames(name, broker string) []row {
	plain := start(setup{broker: broker, compression: "none"})
	uncompressed := func() cost {
		defer plain.stop()
		return plain.deliverFrames(frameSamples)
	}()
	relayed, _ := relay(frameSamples)
	squeezed := zstdAlone()
	fmt.Printf("  baselines: relay %.3g, zstd %.3g\n", relayed, squeezed)

	d := start(setup{broker: broker})
	defer d.stop()
	compressed := d.deliverFrames(frameSamples)
	ours := millions(compressed.samples, compressed.cpu)
	return []row{
		{"frames, zstd, " + name, ours, "floor", 1 / (1/relayed + 1/squeezed), perCPUSecond, 0.8, 0},
		{"frames, zstd, " + name, ours, "per-record producer", perRecordProducer(d.broker), perCPUSecond, 80, 0},
		{"frames, none, " + name, millions(uncompressed.samples, uncompressed.cpu), "relay", relayed, perCPUSecond, 0.35, 0},
	}
}

// freshLines is made ahead, since writing lines is slower than reading them.
func freshLines(rows int) func(io.Writer) int {
	const longestLine = 56
	text := bench.NewDigitizer(channels).AppendLines(make([]byte, 0, rows*channels*longestLine), rows, time.Now().UnixNano())
	return func(to io.Writer) int {
		must(to.Write(text))
		return rows * channels
	}
}

func compareLines(name, broker string) []row {
	d := start(setup{broker: broker})
	defer d.stop()
	lines := d.deliver("lines", "volts", freshLines(256<<10))
	fmt.Printf("  baseline: InfluxData's decoder alone %.3g\n", influxDecoder())
	return []row{{"line protocol, " + name, millions(lines.samples, lines.cpu), "per-record producer", perRecordProducer(d.broker), perCPUSecond, 4, 0}}
}

func comparePulse() []row {
	const pulseChannels, pulseSamples = 192, 192 * 5_000_000
	_, relayed := relay(pulseSamples)
	d := start(setup{channels: pulseChannels})
	defer d.stop()
	pulse := d.deliverFrames(pulseSamples)
	fmt.Printf("  taken in %.1f s, and published after %.1f s\n", pulse.sending.Seconds(), pulse.clock.Seconds())
	return []row{{"a pulse of 192 channels", millions(pulse.samples, pulse.sending), "relay", relayed, perSecond, 0.7, 0}}
}

// tier has a new daemon tier all that another has published, and returns its CPU time and the bytes of its files.
func tier(source *daemon, samples int) (cpu time.Duration, size int64) {
	d := start(setup{broker: source.broker, machine: source.machine, services: "tier", channels: source.channels})
	defer d.stop()
	d.flush()
	cpu = d.cpu()
	check(filepath.WalkDir(filepath.Join(d.folder, "data", "cold", d.topic("counts")), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, length := must(os.Open(path)), must(entry.Info()).Size()
		samples, size = samples-int(must(parquet.OpenFile(file, length)).NumRows()), size+length
		return file.Close()
	}))
	if samples != 0 {
		panic(fmt.Sprintf("%d samples are not in Parquet", samples))
	}
	return cpu, size
}

func compareParquet() []row {
	d := start(setup{})
	defer d.stop()
	samples := d.deliverFrames(frameSamples).samples
	cpu, _ := tier(d, samples)
	rows := []row{{"Kafka to Parquet", millions(samples, cpu), "GenericWriter", genericWriter(), perCPUSecond, 4, 0}}

	if recording, measured := bench.Recording(); measured {
		golem := start(setup{broker: d.broker, channels: 2})
		defer golem.stop()
		golem.deliver("frames", "counts", func(to io.Writer) int { return must(to.Write(block.Bytes(recording))) / 2 })
		_, size := tier(golem, len(recording))
		rows = append(rows, row{"GOLEM in Parquet", float64(size) / float64(len(recording)), "the limit", 0.75, "bytes/sample", 0, 1})
	}
	return rows
}

// compareSlowSeries sends each tenth of a second's lines in ten parts, as many sensors behind one gateway would come.
func compareSlowSeries() []row {
	const series, parts, period, rounds = 10_000, 10, 100 * time.Millisecond, 100
	d := start(setup{})
	defer d.stop()
	digitizer := bench.NewDigitizer(4)
	sent := d.deliver("lines", "volts", func(to io.Writer) int {
		var text []byte
		began := time.Now()
		for part := range rounds * parts {
			time.Sleep(time.Until(began.Add(time.Duration(part) * period / parts)))
			text = text[:0]
			for i, count := range block.View[int16](digitizer.Next(series / parts / digitizer.Channels)) {
				text = fmt.Appendf(text, "volts,coil_id=S%d value=%.6f %d\n", part%parts*series/parts+i, float64(count)*bench.VoltsPerCount, time.Now().UnixNano())
			}
			must(to.Write(text))
		}
		return rounds * series
	})
	return []row{{"10,000 series at 10 Hz", sent.cpu.Seconds() / (rounds * period).Seconds(), "half a core", 0.5, "cores", 0, 1}}
}
