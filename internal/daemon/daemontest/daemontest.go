// Package daemontest runs a whole daemon in a test's process, on a broker that can be stopped, emptied and replaced.
//
// The daemons' logs are shown only if INGESTD_TEST_LOG is set.
package daemontest

import (
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/daemon"
	"github.com/ingestd/ingestd/internal/spool"
)

// Config is a small config with a topic of each kind that holds samples. A test may add to its feeds, which come last.
const Config = `
spool: {max_size: 256MiB, grace: 1s}
batch: {linger: 2ms}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 2, fields: {value: {type: int64}}}
  m.d.counts: {class: measurement, key: k, partitions: 1, counts: {type: int16}}
  m.d.flux: {class: measurement, key: shot_id, aliases: [flux], labels: [detector], partitions: 1, fields: {value: {type: int64}}}
  m.d.plug: {class: state, key: k, aliases: [plug], partitions: 1, tier_after: 1h, fields: {value: {type: int64}}}
feeds:
  lines: {type: line_protocol, listen: "tcp://127.0.0.1:0"}
`

var quietLogs sync.Once

// Main is a TestMain for tests of whole daemons.
func Main(m *testing.M) {
	RunManyAtOnce()
	os.Exit(m.Run())
}

// RunManyAtOnce has more tests run at once than there are cores, since tests of whole daemons mostly wait. A TestMain calls it.
func RunManyAtOnce() {
	_ = flag.Set("test.parallel", "12") // the testing package has defined it, and the command line still overrides it
}

// Rig is one daemon with its files. It stops with the test.
type Rig struct {
	// Daemon is nil while the rig is stopped.
	*daemon.Daemon
	T      testing.TB
	Broker *Broker
	// Folder holds the config file, and is where its relative paths start: the data directory is "data".
	Folder string
	// Token, if set, goes with every request.
	Token string

	client *http.Client
}

// Start runs a daemon on a broker of its own. The config has everything but its http and kafka settings.
func Start(t testing.TB, config string) *Rig { return StartOn(t, NewBroker(t), config) }

// StartOn runs a daemon on a broker that it may share with others.
func StartOn(t testing.TB, broker *Broker, config string) *Rig {
	r := New(t, broker, config)
	r.Start()
	return r
}

// New returns a rig whose daemon has not started, so that a test can lay out its files first.
func New(t testing.TB, broker *Broker, config string) *Rig {
	quietLogs.Do(func() {
		if os.Getenv("INGESTD_TEST_LOG") == "" {
			slog.SetDefault(slog.New(slog.DiscardHandler))
		}
	})
	r := &Rig{T: t, Broker: broker, Folder: t.TempDir(), client: &http.Client{Transport: &http.Transport{}}}
	r.Configure(config)
	t.Cleanup(r.Stop)
	return r
}

// Configure writes the config file, for the next Start or Reload.
func (r *Rig) Configure(config string) {
	text := fmt.Sprintf("http: {listen: \"127.0.0.1:0\"}\nkafka: {brokers: [%q]}\n%s", r.Broker.Address(), config)
	testenv.Must(r.T, os.WriteFile(r.Path("ingestd.yaml"), []byte(text), 0o600))
}

// Path returns that of a file in the rig's folder, such as "data/cold".
func (r *Rig) Path(name string) string { return filepath.Join(r.Folder, filepath.FromSlash(name)) }

// Start runs the daemon of a rig that is stopped.
func (r *Rig) Start() {
	r.T.Helper()
	c, err := config.Load(r.Path("ingestd.yaml"))
	testenv.Must(r.T, err)
	r.Daemon, err = daemon.Start(r.T.Context(), c)
	testenv.Must(r.T, err)
}

// Stop stops the daemon cleanly, if it is running.
func (r *Rig) Stop() {
	r.T.Helper()
	r.stop((*daemon.Daemon).Stop)
}

// StopUnhurried is for tests of what a stop stores: on a busy machine, that takes longer than a daemon allows itself.
func (r *Rig) StopUnhurried() {
	r.T.Helper()
	r.stop(func(d *daemon.Daemon) error { return d.StopWithin(time.Minute) })
}

func (r *Rig) stop(how func(*daemon.Daemon) error) {
	r.T.Helper()
	if running := r.Daemon; running != nil {
		r.Daemon = nil
		r.client.CloseIdleConnections()
		testenv.Must(r.T, how(running))
	}
}

// Restart stops the daemon and starts it again.
func (r *Rig) Restart() {
	r.T.Helper()
	r.Stop()
	r.Start()
}

// Answer is what a request got. Err is set if its body broke off.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	Err    error
}

// Try makes a request, with headers given as name and value in turn.
func (r *Rig) Try(method, path, body string, headers ...string) Answer {
	request, err := http.NewRequestWithContext(r.T.Context(), method, r.URL()+path, strings.NewReader(body))
	if err != nil {
		return Answer{Err: err}
	}
	if r.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.Token)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := r.client.Do(request)
	if err != nil {
		return Answer{Err: err}
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return Answer{response.StatusCode, response.Header, string(answer), err}
}

// Call makes a request that must succeed, and returns the answer's body. Any goroutine may call it.
func (r *Rig) Call(method, path, body string, headers ...string) string {
	r.T.Helper()
	answer := r.Try(method, path, body, headers...)
	if answer.Err != nil || answer.Status/100 != 2 {
		r.T.Errorf("%s %s: %d %.1000s %v", method, path, answer.Status, answer.Body, answer.Err)
	}
	return answer.Body
}

// Refused makes a request that must get a status, with an error that has some text in it.
func (r *Rig) Refused(method, path, body string, status int, text string) Answer {
	r.T.Helper()
	answer := r.Try(method, path, body)
	if answer.Status != status || !strings.Contains(answer.Body, text) {
		r.T.Errorf("%s %s: got %d %.1000s %v, want %d with %q", method, path, answer.Status, answer.Body, answer.Err, status, text)
	}
	return answer
}

// Get decodes the JSON that a route must answer with.
func (r *Rig) Get(path string, into any) {
	r.T.Helper()
	testenv.Must(r.T, json.Unmarshal([]byte(r.Call(http.MethodGet, path, "")), into))
}

// Write posts line protocol.
func (r *Rig) Write(lines string) {
	r.T.Helper()
	r.Call(http.MethodPost, "/write", lines)
}

// Flush publishes and tiers all that has been accepted.
func (r *Rig) Flush() {
	r.T.Helper()
	r.Call(http.MethodPost, "/v1/flush", "")
}

// Column reads samples, with a path such as "coils?shot=1", and returns one column of the result.
func (r *Rig) Column(path, name string) []string {
	r.T.Helper()
	return Column(r.T, r.Call(http.MethodGet, "/v1/samples/"+path, ""), name)
}

// Column returns one of a CSV result.
func Column(t testing.TB, result, name string) (cells []string) {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(result)).ReadAll()
	if err != nil || len(rows) == 0 || !slices.Contains(rows[0], name) {
		t.Fatalf("no column %s in %.300q: %v", name, result, err)
	}
	for _, row := range rows[1:] {
		cells = append(cells, row[slices.Index(rows[0], name)])
	}
	return cells
}

// ExpectValues checks that a read gives the whole numbers from one up to another, as Lines writes them.
func (r *Rig) ExpectValues(path string, from, to int) {
	r.T.Helper()
	values := r.Column(path, "value")
	if len(values) != to-from {
		r.T.Fatalf("%s has %d samples, want %d", path, len(values), to-from)
	}
	for i, value := range values {
		if value != strconv.Itoa(from+i) {
			r.T.Fatalf("sample %d of %s is %s, want %d", i, path, value, from+i)
		}
	}
}

// Lines returns a sample of the key "a" for each number from one up to another. The number is its value, and its time in nanoseconds.
func Lines(topic string, from, to int) string {
	var all strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&all, "%s,k=a value=%d %d\n", topic, n, n)
	}
	return all.String()
}

// Dial connects to a feed's TCP port. The connection closes with the test at the latest.
func (r *Rig) Dial(feed string) net.Conn {
	r.T.Helper()
	conn, err := new(net.Dialer).DialContext(r.T.Context(), "tcp", r.FeedAddress(feed))
	testenv.Must(r.T, err)
	r.T.Cleanup(func() { conn.Close() })
	return conn
}

// Metric returns the value of a series such as `ingestd_open_gaps{topic="m.d.coils"}`, or -1 if there is none.
func (r *Rig) Metric(series string) float64 {
	r.T.Helper()
	for line := range strings.Lines(r.Call(http.MethodGet, "/metrics", "")) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			testenv.Must(r.T, err)
			return value
		}
	}
	return -1
}

// Problem returns the first problem in the daemon's status that has some text in it, or "".
func (r *Rig) Problem(text string) string {
	for _, problem := range r.Status().Problems {
		if strings.Contains(problem, text) {
			return problem
		}
	}
	return ""
}

// AwaitProblem waits until the status has a problem with some text in it.
func (r *Rig) AwaitProblem(text string) {
	r.T.Helper()
	r.Eventually("a problem with "+strconv.Quote(text), func() bool { return r.Problem(text) != "" })
}

// AwaitWell waits until the status has no problem.
func (r *Rig) AwaitWell() {
	r.T.Helper()
	r.Eventually("no problem", func() bool { return r.Status().OK })
}

// AwaitPublished waits until Kafka has all that the spool holds.
func (r *Rig) AwaitPublished() {
	r.T.Helper()
	r.Eventually("an empty backlog", func() bool { return r.Status().Spool.Unconfirmed == 0 })
}

// ForgetSpool does to a stopped daemon's spool what the end of its grace would: all that Kafka has confirmed is deleted.
func (r *Rig) ForgetSpool() {
	r.T.Helper()
	logs, err := spool.Open(spool.Options{FS: disk.OS, Folder: r.Path("data/spool"), MaxSize: 1 << 30})
	testenv.Must(r.T, err)
	for _, log := range logs.Logs() {
		testenv.Must(r.T, log.Release(log.Confirmed()))
	}
	testenv.Must(r.T, logs.Close())
}

// Eventually waits until something holds, and ends the test if that takes a minute.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.T.Helper()
	for giveUp := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(giveUp) {
			var problems []string
			if r.Daemon != nil {
				problems = r.Status().Problems
			}
			r.T.Fatalf("waited in vain for %s; the problems are %q", what, problems)
		}
	}
}
