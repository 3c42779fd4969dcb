package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/ingestd/ingestd/bench"
)

// compareLines gives the same lines to ingestd and to VictoriaMetrics, each over TCP.
func compareLines() []row {
	const rows, longestLine = 256 << 10, 56
	// The lines are made ahead, since writing them is slower than reading them. Their times are in the past, as the peer needs.
	text := bench.NewDigitizer(channels).AppendLines(make([]byte, 0, rows*channels*longestLine), rows, time.Now().Add(-time.Hour).UnixNano())
	d := start(setup{})
	ours := d.deliver("lines", "volts", func(to io.Writer) int {
		must(to.Write(text))
		return rows * channels
	})
	d.stop()
	return []row{{"line protocol", ours.rate(), "VictoriaMetrics", victoriaMetrics(text, rows*channels), perCPUSecond, 5, 0}}
}

// victoriaMetrics returns the peer's rate, from its socket until it has stored that many lines. It does not sync them.
func victoriaMetrics(text []byte, lines int) float64 {
	folder, web, lineAddress := must(os.MkdirTemp("", "peer")), freeAddress(), freeAddress()
	defer os.RemoveAll(folder)
	process := exec.CommandContext(ctx, *peer, "-storageDataPath", folder, "-httpListenAddr", web, "-influxListenAddr", lineAddress, "-loggerLevel", "ERROR")
	check(process.Start())
	defer func() { _, _ = process.Process.Kill(), process.Wait() }()
	awaitListening(web)
	awaitListening(lineAddress)
	server := &daemon{url: "http://" + web}
	const cached = 1100 * time.Millisecond // it keeps its metrics for a second
	cpu := server.cpu()
	conn := must(new(net.Dialer).DialContext(ctx, "tcp", lineAddress))
	must(conn.Write(text))
	check(conn.Close())
	for deadline := time.Now().Add(time.Minute); server.metric("vm_rows_added_to_storage_total") != float64(lines); time.Sleep(cached) {
		if time.Now().After(deadline) {
			panic(fmt.Sprintf("VictoriaMetrics stored %g of %d lines", server.metric("vm_rows_added_to_storage_total"), lines))
		}
	}
	must(server.try(http.MethodGet, "/internal/force_flush", nil))
	time.Sleep(cached)
	return millions(lines, server.cpu()-cpu)
}
