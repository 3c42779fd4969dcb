package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ingestd/ingestd/bench"
)

const (
	rowBytes  = 2 * channels
	pacedRows = 128
	receiving = "only receiving"
)

func framesFeed(name, scheme, layout string) string {
	var keys []string
	for channel := range channels {
		keys = append(keys, fmt.Sprintf("{key: M%d}", channel))
	}
	return fmt.Sprintf("  %s: {type: frames, listen: '%s://127.0.0.1:0', topic: MACHINE.bench.counts, sample: int16le, rate: 1000000, max_skew: 0s, layout: {%s}, channels: [%s]}\n",
		name, scheme, layout, strings.Join(keys, ", "))
}

// counted puts a count of rows before or after each so many.
type counted struct {
	io.Writer
	rows   int
	before bool
	count  uint32
	out    []byte
}

func (c *counted) Write(plain []byte) (int, error) {
	c.out = c.out[:0]
	for rows := range slices.Chunk(plain, c.rows*rowBytes) {
		if c.before {
			c.out = append(binary.LittleEndian.AppendUint32(append(c.out, "DAQ1"...), c.count), rows...)
		} else {
			c.out = binary.LittleEndian.AppendUint32(append(c.out, rows...), c.count)
		}
		c.count += uint32(c.rows)
	}
	return c.Writer.Write(c.out)
}

const packetHeader = "header: {size: 8, magic: 44 41 51 31, counter: {at: 4, type: uint32le}}"

func compareLayouts() (rows []row) {
	rate := func(layout string, wrap func(io.Writer) io.Writer) float64 {
		d := start(setup{more: framesFeed("laid", "tcp", layout)})
		defer d.stop()
		digitizer := bench.NewDigitizer(channels)
		again := *digitizer
		sent := d.deliver("laid", "counts", func(to io.Writer) int { return sendFrames(wrap(to), digitizer, frameSamples) })
		sent.mustEqual(played(again, sent.samples), "Kafka")
		return sent.rate()
	}
	packets := rate("rows: 16, "+packetHeader, func(to io.Writer) io.Writer { return &counted{Writer: to, rows: 16, before: true} })
	plain := rate("", func(to io.Writer) io.Writer { return to })
	scratchpads := rate("scratchpad: {size: 4, counter: {at: 0, type: uint32le}}", func(to io.Writer) io.Writer { return &counted{Writer: to, rows: 1} })
	return []row{
		{"packets of 1 KiB with a header", packets, "plain frames", plain, perCPUSecond, 0.8, 0},
		{"rows with a scratchpad", scratchpads, "plain frames", plain, perCPUSecond, 0.8, 0},
	}
}

// discard returns the CPU time of a thread that reads until it fails.
func discard(source io.Reader) (cpu time.Duration, size int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := bench.CPU(syscall.RUSAGE_THREAD)
	for buffer := make([]byte, mebibyte); ; {
		n, err := source.Read(buffer)
		if size += max(n, 0); err != nil {
			return bench.CPU(syscall.RUSAGE_THREAD) - began, size
		}
	}
}

// sendPackets keeps to 32 channels at 1 MHz, in packets of 8 KiB, for as many samples as the other rows of frames have.
func sendPackets(network, address string, digitizer *bench.Digitizer) {
	conn := must(new(net.Dialer).DialContext(ctx, network, address))
	defer conn.Close()
	to, began := &counted{Writer: conn, rows: pacedRows, before: true}, time.Now()
	for row := 0; row < frameSamples/channels; row += pacedRows {
		time.Sleep(time.Until(began.Add(time.Duration(row) * time.Microsecond)))
		must(to.Write(digitizer.Next(pacedRows)))
	}
}

// measured returns the cost of bringing to a new topic in Kafka whatever some work sends to the daemon.
func (d *daemon) measured(topic string, work func()) cost {
	d.flush()
	cpu := d.cpu()
	work()
	d.flush()
	cpu = d.cpu() - cpu
	return cost{contents: d.inKafka(topic), cpu: cpu}
}

func pacedRate(network string) float64 {
	d := start(setup{more: framesFeed("paced", network, fmt.Sprintf("rows: %d, %s", pacedRows, packetHeader))})
	defer d.stop()
	digitizer := bench.NewDigitizer(channels)
	again := *digitizer
	sent := d.measured("counts", func() { sendPackets(network, d.feed("paced").Address, digitizer) })
	if lost := d.feed("paced").Lost; lost > 0 {
		fmt.Printf("  %d samples were lost, so the others cannot be checked\n", lost)
	} else {
		sent.mustEqual(played(again, sent.samples), "Kafka")
	}
	return sent.rate()
}

func compareUDP() []row {
	ours := pacedRate("udp")
	d := start(setup{})
	defer d.stop()
	return []row{{"frames over UDP", ours, "over TCP", d.deliverFrames(bench.NewDigitizer(channels), frameSamples).rate(), perCPUSecond, 0.6, 0}}
}

// comparePaced is a second baseline for UDP, since a sender of datagrams must be paced, and a daemon that often idles spends more on a sample.
func comparePaced() []row {
	return []row{{"frames over UDP", pacedRate("udp"), "over TCP at the same pace", pacedRate("tcp"), perCPUSecond, 0, 0}}
}

// comparePage makes the requests of an open overview, which come every two seconds.
func comparePage() []row {
	const refreshes, period = 500, 2 * time.Second
	d := start(setup{})
	defer d.stop()
	cpu := d.cpu()
	for range refreshes {
		must(d.try(http.MethodGet, "/v1/status", nil))
		must(d.try(http.MethodGet, "/v1/shots/"+d.machine+"?last=8", nil))
	}
	return []row{{"an open page", (d.cpu() - cpu).Seconds() / (refreshes * period).Seconds(), "a hundredth of a core", 0.01, "cores", 0, 1}}
}
