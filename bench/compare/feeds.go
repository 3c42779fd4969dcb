package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

const rowBytes, receiving = 2 * channels, "only receiving"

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
		sent := d.deliver("laid", "counts", func(to io.Writer) int { return sendFrames(wrap(to), digitizer, frameSamples/2) })
		return millions(sent.samples, sent.cpu)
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

// sendDatagrams keeps to 32 channels at 1 MHz, in datagrams of 8 KiB.
func sendDatagrams(address string) {
	const rows, seconds = 128, 3
	conn := must(new(net.Dialer).DialContext(ctx, "udp", address))
	defer conn.Close()
	to, digitizer, began := &counted{Writer: conn, rows: rows, before: true}, bench.NewDigitizer(channels), time.Now()
	for row := 0; row < seconds*1e6; row += rows {
		time.Sleep(time.Until(began.Add(time.Duration(row) * time.Microsecond)))
		must(to.Write(digitizer.Next(rows)))
	}
}

// measured returns the rate at which a daemon brings to Kafka whatever some work sends it.
func (d *daemon) measured(topic string, work func()) float64 {
	d.flush()
	before, cpu := d.samplesIn(topic), d.cpu()
	work()
	d.flush()
	cpu = d.cpu() - cpu
	return millions(d.samplesIn(topic)-before, cpu)
}

func compareUDP() []row {
	d := start(setup{more: framesFeed("udp", "udp", packetHeader)})
	defer d.stop()
	ours := d.measured("counts", func() { sendDatagrams(d.feed("udp").Address) })
	fmt.Printf("  %d samples taken, and %d lost\n", d.feed("udp").Samples, d.feed("udp").Lost)

	socket := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	go func() {
		defer socket.Close()
		sendDatagrams(socket.LocalAddr().String())
	}()
	cpu, size := discard(socket)
	return []row{{"frames over UDP", ours, receiving, millions(size/2, cpu), perCPUSecond, 0, 0}}
}

// appendCSV appends a long table's rows, without its header.
func appendCSV(text []byte, digitizer *bench.Digitizer, rows int, start int64) []byte {
	for i, count := range block.View[int16](digitizer.Next(rows)) {
		text = strconv.AppendInt(append(strconv.AppendInt(text, start+int64(i/channels)*1000, 10), ",M"...), int64(i%channels), 10)
		text = append(strconv.AppendFloat(append(text, ','), float64(count)*bench.VoltsPerCount, 'f', 6, 64), '\n')
	}
	return text
}

const csvHeader = "time,coil_id,value\n"

func asArrow(digitizer *bench.Digitizer, rows int) []byte {
	var stream bytes.Buffer
	var writer *block.ArrowWriter
	schema := &topology.Schema{Key: "coil_id", Counts: true}
	for channel, counts := range freshColumns(digitizer, rows) {
		b := &block.Block{Schema: schema, Series: block.Series{Key: fmt.Sprint("M", channel), Slope: bench.VoltsPerCount}, Rows: rows, StartNS: time.Now().UnixNano(), RateHz: 1e6}
		b.Columns = []block.Column{{Field: topology.Field{Type: topology.Int16}, Data: counts}}
		table := &block.Table{Rows: rows, Columns: append(b.Identity(schema)[:2], b.Values())}
		if writer == nil {
			writer = block.NewArrowWriter(&stream, table.Fields())
		}
		check(writer.Write(table))
	}
	check(writer.Close())
	return stream.Bytes()
}

func compareTables() (found []row) {
	const rows, requests = 4096, 48
	digitizer := bench.NewDigitizer(channels)
	for _, format := range []struct {
		name, contentType string
		body              []byte
	}{
		{"CSV", "text/csv", appendCSV([]byte(csvHeader), digitizer, rows, time.Now().UnixNano())},
		{"Arrow", record.Arrow, asArrow(digitizer, rows)},
	} {
		d := start(setup{})
		ours := d.measured("volts", func() {
			for range requests {
				request := must(http.NewRequestWithContext(ctx, http.MethodPost, d.url+"/v1/samples/volts", bytes.NewReader(format.body)))
				request.Header.Set("Content-Type", format.contentType)
				response, err := http.DefaultClient.Do(request)
				check(err)
				check(response.Body.Close())
			}
		})
		taken := d.feed("http").Samples
		if d.stop(); taken != requests*rows*channels {
			panic(fmt.Sprintf("only %d samples of %s were taken", taken, format.name))
		}
		in, sender := socketPair()
		go func() {
			defer sender.Close()
			for range requests {
				must(sender.Write(format.body))
			}
		}()
		cpu, _ := discard(in)
		check(in.Close())
		found = append(found, row{format.name + " over HTTP", ours, receiving, millions(requests*rows*channels, cpu), perCPUSecond, 0, 0})
	}
	return found
}

func compareSend() []row {
	const size, rows = 1 << 30, 8192
	d := start(setup{})
	defer d.stop()
	file, digitizer, text, samples := must(os.Create(filepath.Join(d.folder, "large.csv"))), bench.NewDigitizer(channels), []byte(csvHeader), 0
	for written, at := 0, time.Now().UnixNano(); written < size; at, samples, text = at+rows*1000, samples+rows*channels, text[:0] {
		text = appendCSV(text, digitizer, rows, at)
		written += must(file.Write(text))
	}
	check(file.Close())
	// A child's peak would include this process's own, which it starts as a copy of.
	send, began, peak := exec.CommandContext(ctx, *program, "send", "volts", file.Name(), "--url", d.url), time.Now(), 0.0
	send.Stderr = os.Stderr
	check(send.Start())
	for now := peakOf(send); now > 0; now = peakOf(send) {
		peak = max(peak, now)
		time.Sleep(100 * time.Millisecond)
	}
	check(send.Wait())
	fmt.Printf("  %d samples in %.0f s, with %.0f MiB in send and %.0f MiB in the daemon\n", samples, time.Since(began).Seconds(), peak, peakOf(d.process))
	if d.flush(); d.samplesIn("volts") != samples {
		panic("not every sample of the file is in Kafka")
	}
	return []row{{"a CSV of 1 GiB, send and daemon together", peak + peakOf(d.process), "the limit", 256, "MiB resident", 0, 1}}
}

// comparePage makes the requests of an open overview, which come every two seconds.
func comparePage() []row {
	const refreshes, period = 500, 2 * time.Second
	d := start(setup{})
	defer d.stop()
	cpu := d.cpu()
	for range refreshes {
		must(d.try(http.MethodGet, "/v1/status", nil))
		must(d.try(http.MethodGet, "/v1/shots/"+d.machine+"?last=2", nil))
	}
	return []row{{"an open page", (d.cpu() - cpu).Seconds() / (refreshes * period).Seconds(), "a hundredth of a core", 0.01, "cores", 0, 1}}
}
