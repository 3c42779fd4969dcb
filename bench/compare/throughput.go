package main

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

const frameSamples = 512 << 20

// namesFor returns the feed and the topic that take a digitizer's samples.
func namesFor(digitizer *bench.Digitizer) (feed, topic string) {
	if digitizer.Type == topology.Float32 {
		return "floats", "floats"
	}
	return "frames", "counts"
}

// deliverFrames checks every sample that arrives in Kafka against what was sent.
func (d *daemon) deliverFrames(digitizer *bench.Digitizer, samples int) cost {
	again := *digitizer
	feed, topic := namesFor(digitizer)
	c := d.deliver(feed, topic, func(to io.Writer) int { return sendFrames(to, digitizer, samples) })
	c.mustEqual(played(again, c.samples), "Kafka")
	return c
}

// tier has a new daemon of some build tier all that another has published, and checks its files. It spends the time of its start too.
func tier(source *daemon, binary, topic string, published contents) cost {
	began := time.Now()
	d := start(setup{binary: binary, broker: source.broker, machine: source.machine, services: "tier", channels: source.channels})
	defer d.stop()
	d.flush()
	c := cost{cpu: d.cpu(), clock: time.Since(began)}
	c.contents = d.inParquet(topic)
	c.mustEqual(published, "Parquet")
	return c
}

// shape is a stream of frames. Only the usual one has targets, and the others show that nothing is tuned to it.
type shape struct {
	recording *bench.Recording
	channels  int
	// broker is the address of an Apache Kafka, or "" for the embedded one.
	broker string
	usual  bool
}

func (s shape) String() string {
	if s.broker != "" {
		return fmt.Sprintf("%d channels of %s, Apache Kafka", s.channels, s.recording.Name)
	}
	return fmt.Sprintf("%d channels of %s", s.channels, s.recording.Name)
}

// run takes frames to Kafka with one daemon of some build, and on to Parquet with another.
func (s shape) run(binary string, samples int) (ingesting, tiering cost) {
	d, digitizer := start(setup{binary: binary, broker: s.broker, channels: s.channels}), s.recording.Play(s.channels)
	defer d.stop()
	ingesting = d.deliverFrames(digitizer, samples)
	_, topic := namesFor(digitizer)
	return ingesting, tier(d, binary, topic, ingesting.contents)
}

func (s shape) compare() []row {
	samples := 2 * frameSamples / s.recording.Type.Size()
	ingesting, tiering := s.run(*program, samples)
	relayed, _ := relay(s.recording.Play(s.channels), samples)
	rows := []row{
		{fmt.Sprint("to Kafka, ", s), ingesting.rate(), "relay", relayed, perCPUSecond, 0.5, 0},
		{fmt.Sprint("in Kafka, ", s), ingesting.perSample(), "the limit", 0.8, bytesPerSample, 0, 1},
		{fmt.Sprint("to Parquet, ", s), tiering.rate(), "relay", relayed, perCPUSecond, 0.4, 0},
	}
	if *released != "" && s.broker == "" {
		rows = append(rows, row{fmt.Sprint("in Parquet, ", s), tiering.perSample(), firstRelease, s.releasedSize(samples), bytesPerSample, 0, 1})
	}
	for i := 0; !s.usual && i < len(rows); i++ {
		rows[i].atLeast, rows[i].atMost = 0, 0
	}
	return rows
}

var releasedSizes = map[shape]float64{}

// releasedSize is measured once, since it does not depend on the machine's speed.
func (s shape) releasedSize(samples int) float64 {
	if releasedSizes[s] == 0 {
		ingesting, tiering := s.run(*released, samples)
		fmt.Printf("  %s: %.3g %s to Kafka at %.3g bytes a sample, and %.3g to Parquet\n",
			firstRelease, ingesting.rate(), perCPUSecond, ingesting.perSample(), tiering.rate())
		releasedSizes[s] = tiering.perSample()
	}
	return releasedSizes[s]
}

// pulse returns the cost of 192 channels at 1 MHz for 5 s, sent as fast as they are taken.
// Its clock runs until a read has counted every sample of one channel, which needs the whole pulse to be published.
func pulse(binary string) cost {
	const pulseChannels = 192
	d := start(setup{binary: binary, channels: pulseChannels})
	defer d.stop()
	digitizer := bench.NewDigitizer(pulseChannels)
	again := *digitizer
	c := d.send("frames", func(to io.Writer) int { return sendFrames(to, digitizer, pulseChannels*5_000_000) })
	began := time.Now()
	must(d.try(http.MethodGet, "/v1/samples/"+d.topic("counts")+"?key=M191&points=2000", nil))
	c.clock += time.Since(began)
	d.inKafka("counts").mustEqual(played(again, c.samples), "Kafka")
	return c
}

func comparePulse() []row {
	ours := pulse(*program)
	_, relayed := relay(bench.NewDigitizer(channels), ours.samples)
	rows := []row{{"a pulse of 192 channels, off the socket", millions(ours.samples, ours.sending), "relay", relayed, perSecond, 0.7, 0}}
	if *released == "" {
		fmt.Printf("  it could be read after %.1f s\n", ours.clock.Seconds())
		return rows
	}
	return append(rows, row{"that pulse, until it is read", ours.clock.Seconds(), firstRelease, pulse(*released).clock.Seconds(), "s", 0, 0.5})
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
