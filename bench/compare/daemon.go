package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/status"
)

// peakMiB is the most that any daemon had resident.
var peakMiB float64

// setup is how a daemon differs from one that ingests 32 channels to an embedded broker of its own, with zstd.
type setup struct {
	broker, machine, compression, services string
	// more is further feeds, with MACHINE for its name, or further sections.
	more     string
	channels int
}

// daemon is the real binary. Its embedded broker is another process, whose CPU time and memory are not counted.
type daemon struct {
	setup
	folder, url string
	process     *exec.Cmd
	status      status.Report
}

func freeAddress() string {
	probe := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	defer probe.Close()
	return probe.Addr().String()
}

func start(s setup) *daemon {
	d := &daemon{setup: s.withDefaults(), folder: must(os.MkdirTemp("", "bench"))}
	address := freeAddress()
	kafka := `embedded: {listen: "127.0.0.1:0", max_size: 1TiB}`
	if s.broker != "" {
		kafka = fmt.Sprintf("brokers: [%q]", s.broker)
	}
	file := filepath.Join(d.folder, "bench.yaml")
	check(os.WriteFile(file, fmt.Appendf(nil, "services: [%s]\nhttp: {listen: %q}\nkafka: {%s, compression: %s}%s",
		d.services, address, kafka, d.compression, bench.Config(d.machine, d.channels)+strings.ReplaceAll(d.more, "MACHINE", d.machine)), 0o600))

	d.url, d.process = "http://"+address, exec.CommandContext(ctx, *program, "run", "-c", file, "--log-level", "error")
	d.process.Stderr = os.Stderr
	check(d.process.Start())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if answer, err := d.try(http.MethodGet, "/v1/status", nil); err == nil && json.Unmarshal(answer, &d.status) == nil && d.status.Kafka.Up {
			d.broker = d.status.Kafka.Brokers[0]
			return d
		} else if time.Now().After(deadline) {
			d.stop()
			panic(fmt.Sprint("the daemon did not start: ", err))
		}
	}
}

func (s setup) withDefaults() setup {
	return setup{
		s.broker, cmp.Or(s.machine, fmt.Sprintf("m%d", time.Now().UnixNano())), cmp.Or(s.compression, "zstd"),
		cmp.Or(s.services, "ingest, serve"), s.more, cmp.Or(s.channels, channels),
	}
}

func (d *daemon) stop() {
	if peak := peakOf(d.process); peak > peakMiB {
		peakMiB = peak
		fmt.Printf("  the most memory so far: %.0f MiB\n", peak)
	}
	check(errors.Join(d.process.Process.Signal(syscall.SIGTERM), d.process.Wait(), os.RemoveAll(d.folder)))
	syscall.Sync() // or the disk would still be busy with it in the next measurement
}

// peakOf returns the most MiB that a running process has had resident.
func peakOf(command *exec.Cmd) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", command.Process.Pid)) // it is gone if it failed to start
	if found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status); found != nil {
		return must(strconv.ParseFloat(string(found[1]), 64)) / 1024
	}
	return 0
}

func (d *daemon) topic(name string) string { return d.machine + ".bench." + name }

func (d *daemon) try(method, path string, body []byte) ([]byte, error) {
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, method, d.url+path, bytes.NewReader(body))))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s", response.Status, answer)
	}
	return answer, err
}

func (d *daemon) flush() { must(d.try(http.MethodPost, "/v1/flush", nil)) }

func (d *daemon) cpu() time.Duration {
	found := regexp.MustCompile(`(?m)^process_cpu_seconds_total (.+)$`).FindSubmatch(must(d.try(http.MethodGet, "/metrics", nil)))
	return time.Duration(must(strconv.ParseFloat(string(found[1]), 64)) * float64(time.Second))
}

func (d *daemon) feed(name string) status.Feed {
	check(json.Unmarshal(must(d.try(http.MethodGet, "/v1/status", nil)), &d.status))
	return d.status.Feeds[slices.IndexFunc(d.status.Feeds, func(f status.Feed) bool { return f.Name == name })]
}

func (d *daemon) connect(feed string) net.Conn {
	return must(new(net.Dialer).DialContext(ctx, "tcp", d.feed(feed).Address))
}

// cost is what it took to bring samples from a socket to Kafka.
type cost struct {
	samples             int
	cpu, sending, clock time.Duration
}

// deliver sends to a feed, waits until all is published, and counts it in Kafka.
func (d *daemon) deliver(feed, topic string, send func(io.Writer) int) (c cost) {
	d.flush()
	conn := d.connect(feed)
	defer conn.Close()
	cpu, began := d.cpu(), time.Now()
	c.samples = send(conn)
	// The daemon hangs up once it has read everything.
	check(conn.(*net.TCPConn).CloseWrite())
	must(io.Copy(io.Discard, conn))
	c.sending = time.Since(began)
	d.flush()
	c.clock, c.cpu = time.Since(began), d.cpu()-cpu
	if arrived := d.samplesIn(topic); arrived != c.samples {
		panic(fmt.Sprintf("%d of %d samples are in Kafka", arrived, c.samples))
	}
	return c
}

func (d *daemon) consume(topic string) *kgo.Client {
	return must(kgo.NewClient(kgo.SeedBrokers(d.broker), kgo.ConsumeTopics(d.topic(topic))))
}

// samplesIn reads every record of a topic with franz-go's consumer and Arrow's reader.
func (d *daemon) samplesIn(topic string) (samples int) {
	client := d.consume(topic)
	defer client.Close()
	var left int64
	must(kadm.NewClient(client).ListEndOffsets(ctx, d.topic(topic))).Each(func(end kadm.ListedOffset) { left += end.Offset })
	for left > 0 {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		for r := range fetches.RecordsAll() {
			samples, left = samples+int(must(must(ipc.NewReader(bytes.NewReader(r.Value))).Read()).NumRows()), left-1
		}
	}
	return samples
}
