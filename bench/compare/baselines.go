package main

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/influxdata/line-protocol/v2/lineprotocol"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/frames"
)

const (
	channels = 32
	mebibyte = 1 << 20

	perCPUSecond = "M samples/CPU s"
	perSecond    = "M samples/s"
)

func millions(samples int, took time.Duration) float64 {
	return float64(samples) / took.Seconds() / 1e6
}

func cpuOf(work func()) time.Duration {
	runtime.GC()
	began := bench.CPU(syscall.RUSAGE_SELF)
	work()
	return bench.CPU(syscall.RUSAGE_SELF) - began
}

// sendFrames writes at least that many samples as fast as they are taken, and returns how many it wrote.
func sendFrames(to io.Writer, digitizer *bench.Digitizer, samples int) (sent int) {
	rows := mebibyte / 4 / digitizer.Channels
	for ; sent < samples; sent += rows * digitizer.Channels {
		must(to.Write(digitizer.Next(rows)))
	}
	return sent
}

// socketPair returns both ends of a TCP connection, the first as a file whose calls block its thread.
func socketPair() (*os.File, net.Conn) {
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	defer listener.Close()
	far := must(new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String()))
	near := must(listener.Accept())
	defer near.Close()
	file := must(near.(*net.TCPConn).File())
	check(syscall.SetNonblock(int(file.Fd()), false))
	return file, far
}

// relay does the least that a durable forwarder can, and returns its rate by its own thread's CPU time and by the clock.
func relay(samples int) (byCPU, byClock float64) {
	const fileSize, syncEvery = 64 * mebibyte, 20 * time.Millisecond
	in, sender := socketPair()
	out, sink := socketPair()
	file := must(os.CreateTemp("", "relay"))
	defer os.Remove(file.Name())
	defer file.Close()
	must(file.Write(make([]byte, fileSize)))
	check(file.Sync())

	digitizer := bench.NewDigitizer(channels)
	var ends sync.WaitGroup
	defer ends.Wait()
	defer in.Close()
	defer out.Close()
	ends.Go(func() {
		defer sender.Close()
		sendFrames(sender, digitizer, samples)
	})
	ends.Go(func() {
		defer sink.Close()
		for buffer, err := make([]byte, mebibyte), error(nil); err == nil; {
			_, err = sink.Read(buffer)
		}
	})

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	buffer, table, relayed := make([]byte, mebibyte), crc32.MakeTable(crc32.Castagnoli), 0
	began, cpu := time.Now(), bench.CPU(syscall.RUSAGE_THREAD)
	for synced := began; ; {
		n, _ := io.ReadFull(in, buffer)
		if n == 0 {
			break
		}
		crc32.Checksum(buffer[:n], table)
		must(file.WriteAt(buffer[:n], int64(relayed%fileSize)))
		if relayed += n; time.Since(synced) >= syncEvery {
			check(syscall.Fdatasync(int(file.Fd())))
			synced = time.Now()
		}
		must(out.Write(buffer[:n]))
	}
	return millions(relayed/2, bench.CPU(syscall.RUSAGE_THREAD)-cpu), millions(relayed/2, time.Since(began))
}

func freshColumns(digitizer *bench.Digitizer, rows int) [][]byte {
	splitter := frames.Splitter{Sample: frames.Sample{Type: topology.Int16}, Channels: digitizer.Channels}
	return splitter.Split(digitizer.Next(rows))
}

// zstdAlone is the fastest level with entropy coding, on counts that are in columns already.
func zstdAlone() float64 {
	const rows, passes = 32768, 48
	encoder := must(zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1)))
	digitizer, compressed := bench.NewDigitizer(channels), []byte(nil)
	var cpu time.Duration
	for range passes {
		columns := freshColumns(digitizer, rows)
		cpu += cpuOf(func() {
			for _, column := range columns {
				compressed = encoder.EncodeAll(column, compressed[:0])
			}
		})
	}
	return millions(passes*rows*channels, cpu)
}

func newTopic(broker string, options ...kgo.Opt) *kgo.Client {
	topic := fmt.Sprintf("baseline%d", time.Now().UnixNano())
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic))...))
	must(kadm.NewClient(client).CreateTopic(ctx, 4, 1, nil, topic))
	check(client.ProduceSync(ctx, kgo.StringRecord("")).FirstErr())
	return client
}

// perRecordProducer is franz-go as it comes, with a record of time and value for each sample.
func perRecordProducer(broker string) float64 {
	const rows = 32768
	client := newTopic(broker)
	defer client.Close()
	var keys [][]byte
	for channel := range channels {
		keys = append(keys, fmt.Appendf(nil, "M%d", channel))
	}
	counts, start := block.View[int16](bench.NewDigitizer(channels).Next(rows)), time.Now().UnixNano()
	return millions(len(counts), cpuOf(func() {
		for i, count := range counts {
			value := binary.LittleEndian.AppendUint64(make([]byte, 0, 10), uint64(start+int64(i/channels)*1000))
			value = binary.LittleEndian.AppendUint16(value, uint16(count))
			client.Produce(ctx, &kgo.Record{Key: keys[i%channels], Value: value}, func(_ *kgo.Record, err error) { check(err) })
		}
		check(client.Flush(ctx))
	}))
}

// influxDecoder reads every part of every line, and keeps nothing.
func influxDecoder() float64 {
	const rows = 32768
	decoder := lineprotocol.NewDecoderWithBytes(bench.NewDigitizer(channels).AppendLines(nil, rows, time.Now().UnixNano()))
	return millions(rows*channels, cpuOf(func() {
		for decoder.Next() {
			must(decoder.Measurement())
			_, _, tagErr := decoder.NextTag()
			_, _, fieldErr := decoder.NextField()
			check(tagErr)
			check(fieldErr)
			must(decoder.TimeBytes())
		}
	}))
}

// genericWriter writes time, counts and four constant columns, with no codec, from rows that are built already.
func genericWriter() float64 {
	type sample struct {
		Time      int64   `parquet:"time,delta"`
		Counts    int32   `parquet:"counts,delta"`
		Coil      string  `parquet:"coil_id,dict"`
		Slope     float64 `parquet:"slope,dict"`
		Intercept float64 `parquet:"intercept,dict"`
		Unit      string  `parquet:"unit,dict"`
	}
	const rows, passes = 8192, 32
	writer, digitizer, samples := parquet.NewGenericWriter[sample](io.Discard), bench.NewDigitizer(channels), make([]sample, rows)
	var cpu time.Duration
	for pass := range passes {
		for channel, column := range freshColumns(digitizer, rows) {
			coil := fmt.Sprintf("M%d", channel)
			for row, count := range block.View[int16](column) {
				samples[row] = sample{int64(pass*rows+row) * 1000, int32(count), coil, bench.VoltsPerCount, 0, "V"}
			}
			began := bench.CPU(syscall.RUSAGE_SELF)
			must(writer.Write(samples))
			cpu += bench.CPU(syscall.RUSAGE_SELF) - began
		}
	}
	return millions(passes*rows*channels, cpu+cpuOf(func() { check(writer.Close()) }))
}
