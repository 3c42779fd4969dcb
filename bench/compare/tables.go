package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const postedRows = 4096

// rateOfPosts posts one table of 32 channels so many times.
func rateOfPosts(contentType string, body []byte, requests int) float64 {
	d := start(setup{})
	defer d.stop()
	posted := d.measured("volts", func() {
		for range requests {
			request := must(http.NewRequestWithContext(ctx, http.MethodPost, d.url+"/v1/samples/volts", bytes.NewReader(body)))
			request.Header.Set("Content-Type", contentType)
			response := must(http.DefaultClient.Do(request)) //nolint:bodyclose // it is closed on the next line
			check(response.Body.Close())
		}
	})
	if posted.samples != requests*postedRows*channels {
		panic(fmt.Sprintf("only %d samples of %s are in Kafka", posted.samples, contentType))
	}
	fmt.Printf("  %.2f bytes a sample in Kafka\n", posted.perSample())
	return posted.rate()
}

func compareArrow() []row {
	ours := rateOfPosts(record.Arrow, must(bench.NewDigitizer(channels).NextArrow(postedRows, time.Now().UnixNano())), 192)
	relayed, _ := relay(bench.NewDigitizer(channels), frameSamples)
	return []row{{"Arrow posts", ours, "relay", relayed, perCPUSecond, 0.025, 0}}
}

func compareCSV() []row {
	body := bench.NewDigitizer(channels).AppendCSV([]byte(bench.CSVHeader), postedRows, time.Now().UnixNano())
	ours := rateOfPosts("text/csv", body, 48)
	script, seconds := exec.CommandContext(ctx, *python, "test/bench_csv.py"), 0.0
	script.Stdin, script.Stderr = bytes.NewReader(body), os.Stderr
	must(fmt.Sscan(string(must(script.Output())), &seconds))
	return []row{{"CSV posts", ours, "pyarrow's reader", postedRows * channels / seconds / 1e6, perCPUSecond, 0.4, 0}}
}

func compareSend() []row {
	const size, rows = 1 << 30, 8192
	d := start(setup{})
	defer d.stop()
	file, digitizer, text, samples := must(os.Create(filepath.Join(d.folder, "large.csv"))), bench.NewDigitizer(channels), []byte(bench.CSVHeader), 0
	for written, at := 0, time.Now().UnixNano(); written < size; at, samples, text = at+rows*1000, samples+rows*channels, text[:0] {
		text = digitizer.AppendCSV(text, rows, at)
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
	if d.flush(); d.inKafka("volts").samples != samples {
		panic("not every sample of the file is in Kafka")
	}
	return []row{{"a CSV of 1 GiB, send and daemon together", peak + peakOf(d.process), "the limit", 256, "MiB resident", 0, 1}}
}
