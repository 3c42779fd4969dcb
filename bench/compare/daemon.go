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

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/status"
)

// peakMiB is the most that any daemon had resident.
var peakMiB float64

// setup is how a daemon differs from one that ingests 32 channels to an embedded broker of its own.
type setup struct {
	binary, broker, machine, services, cold string
	// more is further feeds, with MACHINE for its name, or further sections.
	more string
	// topics is further ones, which the first release need not understand.
	topics   string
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
	d.cold = cmp.Or(d.cold, filepath.Join(d.folder, "cold"))
	address := freeAddress()
	kafka := `embedded: {listen: "127.0.0.1:0", max_size: 1TiB}`
	if s.broker != "" {
		kafka = fmt.Sprintf("brokers: [%q]", s.broker)
	}
	file := filepath.Join(d.folder, "bench.yaml")
	settings := strings.Replace(bench.Config(d.machine, d.channels), "\ntopics:\n", "\ntopics:\n"+d.topics, 1) + d.more
	check(os.WriteFile(file, fmt.Appendf(nil, "services: [%s]\nhttp: {listen: %q}\nkafka: {%s}\ncold: {url: %q}%s",
		d.services, address, kafka, d.cold, strings.ReplaceAll(settings, "MACHINE", d.machine)), 0o600))

	d.url, d.process = "http://"+address, exec.CommandContext(ctx, d.binary, "run", "-c", file, "--log-level", "error")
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
		cmp.Or(s.binary, *program), s.broker, cmp.Or(s.machine, fmt.Sprintf("m%d", time.Now().UnixNano())),
		cmp.Or(s.services, "ingest, serve"), s.cold, s.more, s.topics, cmp.Or(s.channels, channels),
	}
}

func (d *daemon) stop() {
	if peak := peakOf(d.process); peak > peakMiB && d.binary == *program {
		peakMiB = peak
		fmt.Printf("  the most memory so far: %.0f MiB\n", peak)
	}
	d.end()
}

// end is stop for a daemon whose memory has a row of its own.
func (d *daemon) end() {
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

// metric returns the value of one that has no labels.
func (d *daemon) metric(name string) float64 {
	found := regexp.MustCompile(`(?m)^` + name + ` (.+)$`).FindSubmatch(must(d.try(http.MethodGet, "/metrics", nil)))
	return must(strconv.ParseFloat(string(found[1]), 64))
}

func (d *daemon) cpu() time.Duration {
	return time.Duration(d.metric("process_cpu_seconds_total") * float64(time.Second))
}

func (d *daemon) feed(name string) status.Feed {
	check(json.Unmarshal(must(d.try(http.MethodGet, "/v1/status", nil)), &d.status))
	return d.status.Feeds[slices.IndexFunc(d.status.Feeds, func(f status.Feed) bool { return f.Name == name })]
}

func (d *daemon) connect(feed string) net.Conn {
	return must(new(net.Dialer).DialContext(ctx, "tcp", d.feed(feed).Address))
}

// cost is what it took to bring samples to Kafka or to Parquet.
type cost struct {
	contents
	cpu, sending, clock time.Duration
}

func (c cost) rate() float64 { return millions(c.samples, c.cpu) }

// send writes to a feed, and waits until all is published.
func (d *daemon) send(feed string, write func(io.Writer) int) (c cost) {
	d.flush()
	conn := d.connect(feed)
	defer conn.Close()
	cpu, began := d.cpu(), time.Now()
	c.samples = write(conn)
	// The daemon hangs up once it has read everything.
	check(conn.(*net.TCPConn).CloseWrite())
	must(io.Copy(io.Discard, conn))
	c.sending = time.Since(began)
	d.flush()
	c.clock, c.cpu = time.Since(began), d.cpu()-cpu
	return c
}

// deliver is send, after which it counts the samples in Kafka.
func (d *daemon) deliver(feed, topic string, write func(io.Writer) int) cost {
	c := d.send(feed, write)
	sent := c.samples
	if c.contents = d.inKafka(topic); c.samples != sent {
		panic(fmt.Sprintf("%d of %d samples are in Kafka", c.samples, sent))
	}
	return c
}

func (d *daemon) consume(topic string) *kgo.Client {
	return must(kgo.NewClient(kgo.SeedBrokers(d.broker), kgo.ConsumeTopics(d.topic(topic))))
}
