package ingest_test

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/wire/ca"
)

// A source is the far end of a feed. Each type of feed has at least one, and must pass the tests below with it.
type source struct {
	// settings is the feed in YAML. It stores whole numbers under the key x of the topic m.d.a.
	settings string
	// send delivers one sample, and spoil delivers input that the feed cannot use.
	send  func(feed ingest.Feed, value int16)
	spoil func(feed ingest.Feed)
}

// sources is by the type of feed, and then by a name for the way that it connects.
var sources = map[string]map[string]func(*testing.T) source{
	"frames": {
		"tcp":  func(t *testing.T) source { return framesSource(t, listening(t, "tcp")) },
		"dial": func(t *testing.T) source { return framesSource(t, dialled(t)) },
		"udp":  func(t *testing.T) source { return framesSource(t, listening(t, "udp")) },
	},
	"line_protocol": {
		"tcp":  func(t *testing.T) source { return linesSource(t, listening(t, "tcp")) },
		"dial": func(t *testing.T) source { return linesSource(t, dialled(t)) },
		"udp":  func(t *testing.T) source { return linesSource(t, listening(t, "udp")) },
	},
	"epics": {"ca": epicsSource, "pva": pvaSource},
	"mqtt": {
		"qos0":  func(t *testing.T) source { return mqttSource(t, ingesttest.NewMQTTBroker(t), 0) },
		"qos1":  func(t *testing.T) source { return mqttSource(t, ingesttest.NewMQTTBroker(t), 1) },
		"3.1.1": func(t *testing.T) source { return mqttSource(t, ingesttest.NewOldMQTTBroker(t), 1) },
	},
	"opcua":  {"plain": opcuaSource},
	"modbus": {"tcp": modbusSource},
}

// link is the sender's end of a socket, which connects on first use.
type link struct {
	setting string
	connect func(ingest.Feed) (net.Conn, error)
	conn    net.Conn
}

func (l *link) write(t *testing.T, feed ingest.Feed, data []byte) {
	if l.conn == nil {
		conn, err := l.connect(feed)
		testenv.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		l.conn = conn
	}
	_, err := l.conn.Write(data)
	testenv.Must(t, err)
}

func listening(t *testing.T, network string) *link {
	return &link{setting: fmt.Sprintf(`listen: "%s://127.0.0.1:0"`, network), connect: func(feed ingest.Feed) (net.Conn, error) {
		return new(net.Dialer).DialContext(t.Context(), network, feed.Address())
	}}
}

func dialled(t *testing.T) *link {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return &link{setting: fmt.Sprintf(`dial: "tcp://%s"`, listener.Addr()), connect: func(ingest.Feed) (net.Conn, error) { return listener.Accept() }}
}

func framesSource(t *testing.T, l *link) source {
	return source{
		settings: `{type: frames, topic: m.d.a, sample: int16le, rate: 1000, max_skew: 1h, channels: [{key: x}], ` + l.setting + `}`,
		send:     func(feed ingest.Feed, value int16) { l.write(t, feed, block.Bytes([]int16{value})) },
		spoil: func(feed ingest.Feed) { // half a row, and then the end
			l.write(t, feed, []byte{7})
			l.conn.Close()
			l.conn = nil
		},
	}
}

func linesSource(t *testing.T, l *link) source {
	return source{
		settings: `{type: line_protocol, ` + l.setting + `}`,
		send:     func(feed ingest.Feed, value int16) { l.write(t, feed, fmt.Appendf(nil, "m.d.a,k=x v=%d\n", value)) },
		spoil:    func(feed ingest.Feed) { l.write(t, feed, []byte("m.d.a,k=x v=oops\n")) },
	}
}

func epicsSource(t *testing.T) source {
	ioc := ingesttest.NewIOC(t, &ingesttest.PV{Name: "x", Type: ca.Double})
	return source{
		settings: fmt.Sprintf(`{type: epics, addresses: [%q], topic: m.d.a, pvs: [x]}`, ioc.Address),
		send:     func(_ ingest.Feed, value int16) { ioc.Post(t, "x", ingesttest.Doubles(uint32(value), float64(value))) },
		spoil:    func(ingest.Feed) { ioc.Post(t, "x", ingesttest.Doubles(1, 0.5)) },
	}
}

func pvaSource(t *testing.T) source {
	server := ingesttest.NewPVAServer(t)
	return source{
		settings: fmt.Sprintf(`{type: epics, protocol: pva, addresses: [%q], topic: m.d.a, pvs: [x]}`, server.Address),
		send:     func(_ ingest.Feed, value int16) { server.Post(t, float64(value), false) },
		spoil:    func(ingest.Feed) { server.Post(t, 0.5, false) },
	}
}

func opcuaSource(t *testing.T) source {
	server := ingesttest.NewOPCUAServer(t)
	return source{
		settings: fmt.Sprintf(`{type: opcua, url: %q, topic: m.d.a, nodes: [{node: i=1, key: x}]}`, server.URL),
		send:     func(_ ingest.Feed, value int16) { server.Post(value, 0, ingesttest.Delivered) },
		spoil:    func(ingest.Feed) { server.Post("oops", 0, ingesttest.Delivered) },
	}
}

// modbusSource answers a poll only once the test has a value for it.
func modbusSource(t *testing.T) source {
	values := make(chan uint16, 100)
	address := ingesttest.NewModbusDevice(t, func(byte, int, int) ([]uint16, byte) {
		select {
		case value := <-values:
			return []uint16{value}, 0
		case <-t.Context().Done():
			return nil, 4
		}
	})
	return source{
		settings: fmt.Sprintf(`{type: modbus, dial: %q, topic: m.d.a, every: 1ms, timeout: 1h, registers: [{key: x, table: input, address: 0, type: uint16}]}`, address),
		send:     func(_ ingest.Feed, value int16) { values <- uint16(value) },
		spoil:    func(ingest.Feed) { values <- 40000 },
	}
}

func mqttSource(t *testing.T, broker *ingesttest.MQTTBroker, qos byte) source {
	publish := func(text string) { broker.Publish(t, packets.Publish{Topic: "lab/x", QoS: qos, Payload: []byte(text)}) }
	return source{
		settings: fmt.Sprintf(`{type: mqtt, broker: %q, subscriptions: [{filter: "lab/{k}", payload: number, topic: m.d.a}]}`, broker.URL),
		send:     func(_ ingest.Feed, value int16) { publish(fmt.Sprint(value)) },
		spoil:    func(ingest.Feed) { publish("oops") },
	}
}

// fillableDisk has no free space while it is full.
type fillableDisk struct {
	disk.FS
	full atomic.Bool
}

func (d *fillableDisk) Space(string) (free, total int64, err error) {
	if d.full.Load() {
		return 0, 1 << 40, nil
	}
	return 1 << 40, 1 << 40, nil
}

// contract is one feed that runs, with its source.
type contract struct {
	*testing.T
	source
	feed   *ingesttest.Running
	intake *ingest.Intake
	disk   *fillableDisk
	sent   []string
}

// onEveryFeed runs a test with each source of each type of feed.
func onEveryFeed(t *testing.T, linger string, test func(*contract)) {
	t.Parallel()
	for _, feedType := range config.FeedTypes() {
		if len(sources[feedType]) == 0 {
			t.Errorf("the type %s has no source to be tested with", feedType)
		}
		for name, newSource := range sources[feedType] {
			t.Run(feedType+" "+name, func(t *testing.T) {
				t.Parallel()
				c := &contract{T: t, source: newSource(t), disk: &fillableDisk{FS: disk.OS}}
				settings := ingesttest.Config(t, fmt.Sprintf(
					"topics: {m.d.a: {class: measurement, key: k, linger: %s, fields: {v: {type: int16}}}}\nfeeds: {f: %s}", linger, c.settings))
				c.intake = ingesttest.LiveOn(t, settings, c.disk)
				c.feed = ingesttest.Run(t, settings, c.intake)
				test(c)
			})
		}
	}
}

func (c *contract) sendSome(count int) {
	for range count {
		c.sent = append(c.sent, fmt.Sprint("x ", len(c.sent)+1))
		c.send(c.feed, int16(len(c.sent)))
	}
}

func (c *contract) stored() ingesttest.Contents { return ingesttest.Read(c, c.intake.Spool) }

// awaitFlush flushes until all that was sent is stored, since nothing tells a sender when its last bytes have reached the feed.
func (c *contract) awaitFlush() {
	c.Helper()
	ingesttest.Eventually(c, "a flush has stored all", func() bool {
		testenv.Must(c, c.feed.Flush(c.Context()))
		return len(c.stored().Samples) >= len(c.sent)
	})
	ingesttest.Equal(c, c.stored().Samples, c.sent...)
}

// receiveOne sends a sample, and returns once the feed has read it.
func (c *contract) receiveOne() {
	received := func() float64 { return metrics.By(c.intake.Metrics.FeedBytes, "feed")["f"] }
	before := received()
	c.sendSome(1)
	ingesttest.Eventually(c, "the feed has read the sample", func() bool { return received() > before })
}

func TestAFlushStoresAllThatAFeedHolds(t *testing.T) {
	onEveryFeed(t, "1h", func(c *contract) {
		c.sendSome(20)
		c.awaitFlush()
		if c.feed.Address() == "" || len(c.stored().Letters) > 0 {
			c.Errorf("the feed is at %q, and made the letters %q", c.feed.Address(), c.stored().Letters)
		}
	})
}

func TestAFeedThatStopsLosesNothing(t *testing.T) {
	onEveryFeed(t, "1h", func(c *contract) {
		c.sendSome(1)
		c.awaitFlush()
		for range 5 {
			c.receiveOne()
		}
		c.feed.Stop()
		ingesttest.Equal(c, c.stored().Samples, c.sent...)
	})
}

func TestBadInputIsADeadLetterAndTheFeedGoesOn(t *testing.T) {
	onEveryFeed(t, "1ms", func(c *contract) {
		c.spoil(c.feed)
		ingesttest.Eventually(c, "there is a dead letter", func() bool { return len(c.stored().Letters) == 1 })
		c.sendSome(3)
		c.awaitFlush()
	})
}

func TestAFullSpoolHoldsAFeedUpOrCountsItsLoss(t *testing.T) {
	onEveryFeed(t, "1ms", func(c *contract) {
		c.disk.full.Store(true)
		c.sendSome(10)
		ingesttest.Eventually(c, "the feed is held up", func() bool { return errors.Is(c.intake.Holdup(), spool.ErrFull) })
		c.sendSome(10)
		ingesttest.Equal(c, c.stored().Samples)
		c.disk.full.Store(false)
		lost := func() int { return int(metrics.By(c.intake.Metrics.Lost, "feed")["f"]) }
		ingesttest.Eventually(c, "each sample is stored or counted as lost", func() bool { return len(c.stored().Samples)+lost() == len(c.sent) })
		if lost() == 0 {
			ingesttest.Equal(c, c.stored().Samples, c.sent...)
		}
	})
}
