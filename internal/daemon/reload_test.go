package daemon_test

import (
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func digitizerFeed(name, channel string) string {
	return "  " + name + `: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.counts, sample: int16le, rate: 1000, burst_gap: 1h, max_skew: 0s, channels: [` + channel + "]}\n"
}

func withTopic(config, name string) string {
	return strings.Replace(config, "topics:\n", "topics:\n  m.d."+name+": {class: measurement, key: k, aliases: ["+name+"], fields: {value: {type: int64}}}\n", 1)
}

func sendText(t *testing.T, conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	testenv.Must(t, err)
}

func TestAReloadKeepsTheConnectionsOfFeedsThatDidNotChangeAndLosesNothing(t *testing.T) {
	t.Parallel()
	lingering := strings.Replace(daemontest.Config, "linger: 2ms", "linger: 1h", 1) + digitizerFeed("kept", "{key: a}")
	r := daemontest.Start(t, lingering+digitizerFeed("changed", "{key: b}")+digitizerFeed("dropped", "{key: c}"))
	r.Call("PUT", "/v1/shots/m/7", `{"start": "now"}`)
	text, kept, changed, dropped := r.Dial("lines"), r.Dial("kept"), r.Dial("changed"), r.Dial("dropped")
	sendText(t, text, "coils,k=a value=1 1\ncoils,k=a val")
	sendText(t, kept, "\x01\x00\x02")
	sendText(t, changed, "\x0a\x00")
	sendText(t, dropped, "\x1e\x00")
	for _, feed := range []string{"lines", "kept", "changed", "dropped"} {
		r.Eventually("a connection to "+feed, func() bool { return r.Metric(`ingestd_feed_connections{feed="`+feed+`"}`) == 1 })
	}

	r.Configure(withTopic(lingering, "added") + digitizerFeed("changed", "{key: b, slope: 2}"))
	r.Reload(t.Context())
	for _, conn := range []net.Conn{changed, dropped} {
		if _, err := conn.Read(make([]byte, 1)); err == nil {
			t.Error("a feed that changed or went kept its connection")
		}
	}
	again := r.Dial("changed")
	sendText(t, again, "\x0a\x00")
	sendText(t, text, "ue=2 2\nadded,k=a value=3 3\nflux,detector=a value=4\n")
	sendText(t, kept, "\x00")
	for _, conn := range []net.Conn{again, text, kept} {
		testenv.Must(t, conn.(*net.TCPConn).CloseWrite())
		_, _ = io.Copy(io.Discard, conn) // the daemon hangs up once it has read all
	}
	r.Flush()

	r.ExpectValues("coils", 1, 3)
	r.ExpectValues("added", 3, 4)
	r.ExpectValues("flux?shot=7", 4, 5)
	if got, want := r.Column("m.d.counts", "value"), []string{"1.0", "2.0", "10.0", "20.0", "30.0"}; !slices.Equal(got, want) {
		t.Fatalf("the digitizers gave %q, want %q", got, want)
	}
	times := r.Column("m.d.counts?key=a", "time")
	first, _ := time.Parse(time.RFC3339Nano, times[0])
	second, _ := time.Parse(time.RFC3339Nano, times[1])
	if second.Sub(first) != time.Millisecond {
		t.Errorf("the samples on either side of the reload have the times %q", times)
	}
}

func TestAReloadThatFailsChangesNothing(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, daemontest.Config)
	wanted := withTopic(daemontest.Config, "never") + "  free: {type: line_protocol, listen: 'tcp://127.0.0.1:0'}\n"
	for cause, configure := range map[string]func(){
		"not valid YAML": func() { testenv.Must(t, os.WriteFile(r.Path("ingestd.yaml"), []byte("topics: ["), 0o600)) },
		"already in use": func() {
			r.Configure(wanted + "  taken: {type: line_protocol, listen: 'tcp://" + r.Broker.Address() + "'}\n")
		},
		"spool has changed, which takes a restart": func() { r.Configure(strings.Replace(wanted, "256MiB", "1GiB", 1)) },
	} {
		configure()
		r.Reload(t.Context())
		r.AwaitProblem(cause)
		r.Refused("POST", "/write", "never,k=a value=1", 400, "never")
		if address := r.FeedAddress("free"); address != "" {
			t.Errorf("after %q a new feed listens on %s", cause, address)
		}
	}
	r.Configure(wanted)
	r.Reload(t.Context())
	r.AwaitWell()
	r.Write("never,k=a value=1")
}
