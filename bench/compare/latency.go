package main

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const defaultLinger = 100 * time.Millisecond

func percentile(delays []time.Duration, percent int) (milliseconds float64) {
	return slices.Sorted(slices.Values(delays))[len(delays)*percent/100].Seconds() * 1000
}

func p99(delays []time.Duration) float64 { return percentile(delays, 99) }

func compareLatency() []row {
	d := start(setup{})
	defer d.stop()
	state, bare := stateDelays(d)
	top := d.deliverFrames(bench.NewDigitizer(channels), frameSamples)
	topRate := float64(top.samples) / top.clock.Seconds()
	fmt.Printf("  top rate %.3g %s\n", topRate/1e6, perSecond)

	paced := start(setup{broker: d.broker})
	defer paced.stop()
	measured := measurementDelays(paced, topRate/2)
	fmt.Printf("  medians: state %.3g ms, baseline %.3g ms, measurement %.3g ms\n", percentile(state, 50), percentile(bare, 50), percentile(measured, 50))
	return []row{
		{"a state update, p99", p99(state), "a synced write and a produce", p99(bare), "ms", 0, 3},
		{"a measurement, p99", p99(measured), "the linger and 3 times that", defaultLinger.Seconds()*1000 + 3*p99(bare), "ms", 0, 1},
	}
}

// stateDelays takes turns between an update, from its request to a consumer, and the baseline.
func stateDelays(d *daemon) (state, bare []time.Duration) {
	const warmUp, updates, pause = 20, 1000, 2 * time.Millisecond
	d.flush()
	consumer, producer := d.consume("state"), newTopic(d.broker, kgo.ProducerLinger(0))
	defer consumer.Close()
	defer producer.Close()
	file := must(os.CreateTemp(d.folder, "synced"))
	defer file.Close()
	for i := range warmUp + updates {
		line := fmt.Appendf(nil, "state,cell_id=C%d value=%d\n", i%channels, i)
		time.Sleep(pause)
		began := time.Now()
		must(d.try(http.MethodPost, "/write", line))
		check(consumer.PollRecords(ctx, 1).Err())
		state = append(state, time.Since(began))

		time.Sleep(pause)
		began = time.Now()
		must(file.Write(line))
		check(file.Sync())
		check(producer.ProduceSync(ctx, kgo.SliceRecord(line)).FirstErr())
		bare = append(bare, time.Since(began))
	}
	return state[warmUp:], bare[warmUp:]
}

// measurementDelays sends frames at a steady rate. A record's delay is that of its oldest sample, from when that was due to be sent.
func measurementDelays(d *daemon, samplesPerSecond float64) (delays []time.Duration) {
	const step, steps, warmUp = 2 * time.Millisecond, 5000, 500
	rows := int(samplesPerSecond * step.Seconds() / channels)
	d.flush()
	consumer, conn, digitizer := d.consume("counts"), d.connect("frames"), bench.NewDigitizer(channels)
	defer consumer.Close()
	defer conn.Close()
	began := time.Now()
	go func() {
		for i := range steps {
			time.Sleep(time.Until(began.Add(time.Duration(i) * step)))
			must(conn.Write(digitizer.Next(rows)))
		}
	}()
	rowsByKey := map[string]int{}
	for left := steps * rows * channels; left > 0; {
		fetches := consumer.PollFetches(ctx)
		check(fetches.Err())
		elapsed := time.Since(began)
		for r := range fetches.RecordsAll() {
			if sentAt := rowsByKey[string(r.Key)] / rows; sentAt >= warmUp {
				delays = append(delays, elapsed-time.Duration(sentAt)*step)
			}
			samples := must(strconv.Atoi(record.Header(r, "ingestd-samples")))
			rowsByKey[string(r.Key)] += samples
			left -= samples
		}
	}
	return delays
}
