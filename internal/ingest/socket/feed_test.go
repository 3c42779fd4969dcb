package socket_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
)

// listen runs a feed of line protocol with some limits and some settings of its own.
func listen(t *testing.T, limits, settings string) (*ingesttest.Running, *ingest.Intake) {
	c := ingesttest.Config(t, `
topics: {m.d.a: {class: measurement, key: k, fields: {v: {type: int16}}}}
limits: {`+limits+`}
feeds: {f: {type: line_protocol, `+settings+`}}`)
	intake := ingesttest.Live(t, c)
	return ingesttest.Run(t, c, intake), intake
}

func send(t *testing.T, network string, feed ingest.Feed, text string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), network, feed.Address())
	testenv.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, text)
	testenv.Must(t, err)
	return conn
}

// farewell waits until the feed closes a connection, and returns what it said.
func farewell(conn net.Conn) string {
	said, _ := io.ReadAll(conn) // a reset ends the connection too
	return string(said)
}

func TestAConnectionAboveTheLimitIsToldWhy(t *testing.T) {
	t.Parallel()
	feed, intake := listen(t, "connections: 1", `listen: "tcp://127.0.0.1:0"`)
	first := send(t, "tcp", feed, "m.d.a,k=x v=1\n")
	if said := farewell(send(t, "tcp", feed, "")); !strings.Contains(said, "limits.connections") {
		t.Errorf("the second sender was told %q", said)
	}
	first.Close()
	ingesttest.Eventually(t, "the problem is over", func() bool { return feed.Health.Problem("feed f") == "" })
	ingesttest.Equal(t, ingesttest.Read(t, intake.Spool).Samples, "x 1")
}

func TestASilentSenderIsCutOffAndKeepsItsSamples(t *testing.T) {
	t.Parallel()
	feed, intake := listen(t, "idle_time: 1s", `listen: "tcp://127.0.0.1:0"`)
	farewell(send(t, "tcp", feed, "m.d.a,k=x v=1\n"))
	feed.Stop()
	ingesttest.Equal(t, ingesttest.Read(t, intake.Spool).Samples, "x 1")
}

func TestOnlyAllowedAddressesAreHeard(t *testing.T) {
	t.Parallel()
	for _, network := range []string{"tcp", "udp"} {
		for allowed, want := range map[string][]string{"127.0.0.1": {"x 1"}, "127.0.0.2": nil} {
			feed, intake := listen(t, "", `listen: "`+network+`://127.0.0.1:0", allow: [`+allowed+`]`)
			send(t, network, feed, "m.d.a,k=x v=1\n")
			ingesttest.Eventually(t, "the line is stored or its sender is refused", func() bool {
				testenv.Must(t, feed.Flush(t.Context()))
				return len(ingesttest.Read(t, intake.Spool).Samples) > 0 || metrics.By(intake.Metrics.RefusedConnections, "feed")["f"] > 0
			})
			ingesttest.Equal(t, ingesttest.Read(t, intake.Spool).Samples, want...)
		}
	}
}

func TestAnHTTPRequestToAFeedStoresNothing(t *testing.T) {
	t.Parallel()
	feed, intake := listen(t, "", `listen: "tcp://127.0.0.1:0"`)
	farewell(send(t, "tcp", feed, "POST /write HTTP/1.1\r\n\r\nm.d.a,k=x v=1\n"))
	feed.Stop()
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, append(found.Samples, found.Letters...))
}

func TestAConnectionWaitsForMemoryAndLosesNothing(t *testing.T) {
	t.Parallel()
	feed, intake := listen(t, "", `listen: "tcp://127.0.0.1:0"`)
	others, watcher := intake.Memory.Lasting(memory.Connections), intake.Memory.Lasting(memory.Connections)
	others.Resize(intake.Memory.Capacity())
	watcher.Resize(1)
	var want []string
	for n := range 10 {
		send(t, "tcp", feed, fmt.Sprintf("m.d.a,k=x v=%d\n", n))
		want = append(want, fmt.Sprint("x ", n))
	}
	ingesttest.Eventually(t, "a connection finds no memory", watcher.Recalled)
	others.Release()
	testenv.Must(t, feed.Flush(t.Context()))
	ingesttest.Equal(t, slices.Sorted(slices.Values(ingesttest.Read(t, intake.Spool).Samples)), want...)
}
