package bench

import (
	"context"
	"encoding/json"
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
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/record"
	"github.com/ingestd/ingestd/internal/testenv"
)

// daemon is the real binary without tiering. Its embedded broker is another process, whose CPU time is not counted.
type daemon struct {
	b   *testing.B
	url string
}

func startDaemon(b *testing.B, binary, compression string) *daemon {
	probe, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(b, err)
	probe.Close()
	file := filepath.Join(b.TempDir(), "bench.yaml")
	testenv.Must(b, os.WriteFile(file, fmt.Appendf(nil, `
services: [ingest, serve]
http: {listen: "%s"}
kafka: {embedded: {listen: "127.0.0.1:0"}, compression: %s}
spool: {max_size: 1GiB}%s`, probe.Addr(), compression, topicsAndFeeds()), 0o600))

	process := exec.CommandContext(b.Context(), binary, "run", "-c", file, "--log-level", "error")
	process.Stderr, process.Cancel = os.Stderr, func() error { return process.Process.Signal(syscall.SIGTERM) }
	testenv.Must(b, process.Start())
	b.Cleanup(func() { _ = process.Wait() })
	d := &daemon{b, "http://" + probe.Addr().String()}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if _, err := d.try(b.Context(), http.MethodPost, "/v1/flush"); err == nil {
			return d
		} else if time.Now().After(deadline) {
			b.Fatal(err)
		}
	}
}

func (d *daemon) try(ctx context.Context, method, path string) ([]byte, error) {
	request, _ := http.NewRequestWithContext(ctx, method, d.url+path, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func (d *daemon) call(method, path string) []byte {
	answer, err := d.try(d.b.Context(), method, path)
	testenv.Must(d.b, err)
	return answer
}

func (d *daemon) metric(name string) float64 {
	found := regexp.MustCompile(`(?m)^` + name + ` (.+)$`).FindSubmatch(d.call(http.MethodGet, "/metrics"))
	value, err := strconv.ParseFloat(string(found[1]), 64)
	testenv.Must(d.b, err)
	return value
}

// samplesIn decodes every record of a topic, and counts the samples.
func samplesIn(b *testing.B, brokers []string, topic string) (samples int) {
	cluster, err := kafka.Connect(kafka.Options{Brokers: brokers})
	testenv.Must(b, err)
	defer cluster.Close()
	partitions, err := cluster.Partitions(b.Context(), topic)
	testenv.Must(b, err)
	for i := range partitions {
		_, err := cluster.Scan(b.Context(), &partitions[i], 0, func(r *kgo.Record) error {
			decoded, err := record.Decode(r, "", &record.Stamp{})
			if err == nil {
				samples += decoded.Rows
			}
			return err
		})
		testenv.Must(b, err)
	}
	return samples
}

// BenchmarkDaemon counts the daemon's own CPU time, from the socket through the synced spool to Kafka.
func BenchmarkDaemon(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "ingestd")
	if output, err := exec.CommandContext(b.Context(), "go", "build", "-o", binary, "../cmd/ingestd").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	rows := make([]int16, 8<<20)
	freshRows := func() ([]byte, int) { return fillRows(rows), len(rows) }
	for _, c := range []struct {
		feed, compression, topic string
		passes                   int
		next                     func() (data []byte, samples int)
	}{
		{"frames", "zstd", "counts", 32, freshRows},
		{"frames", "none", "counts", 32, freshRows},
		{"lines", "zstd", "volts", 8, func() ([]byte, int) { return lineProtocol(passSamples), passSamples }},
	} {
		b.Run(c.feed+"/"+c.compression, func(b *testing.B) {
			d := startDaemon(b, binary, c.compression)
			var status api.Status
			testenv.Must(b, json.Unmarshal(d.call(http.MethodGet, "/v1/status"), &status))
			feed := status.Feeds[slices.IndexFunc(status.Feeds, func(f api.FeedStatus) bool { return f.Name == c.feed })]
			conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", feed.Address)
			testenv.Must(b, err)
			defer conn.Close()

			cpu, allocations, sent := d.metric("process_cpu_seconds_total"), d.metric("go_memstats_mallocs_total"), 0
			for b.Loop() {
				for range c.passes {
					data, samples := c.next()
					_, err := conn.Write(data)
					testenv.Must(b, err)
					sent += samples
				}
				d.call(http.MethodPost, "/v1/flush")
			}
			b.ReportMetric(float64(sent)/(d.metric("process_cpu_seconds_total")-cpu)/1e6, "Msamples/cpu-s")
			b.ReportMetric((d.metric("go_memstats_mallocs_total")-allocations)/float64(sent), "allocs/sample")
			b.ReportMetric(d.metric("process_resident_memory_bytes")/(1<<20), "MiB-resident")
			if arrived := samplesIn(b, status.Kafka.Brokers, "bench.magnetics."+c.topic); arrived != sent {
				b.Fatalf("%d of %d samples are in Kafka", arrived, sent)
			}
		})
	}
}
