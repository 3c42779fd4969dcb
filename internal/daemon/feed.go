package daemon

import (
	"cmp"
	"context"
	"io"
	"net"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest/epicsfeed"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/mqttfeed"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// feed is one configured feed, running or about to.
type feed struct {
	config.Feed
	run   func(context.Context)
	flush func(context.Context) error
	// listener is nil for a feed that goes to its source.
	listener interface {
		io.Closer
		Addr() net.Addr
	}
	frames  *framefeed.Feed
	epics   *epicsfeed.Feed
	running *group
	made    time.Time
}

func (d *Daemon) newFeed(settings config.Feed) (*feed, error) {
	f := &feed{Feed: settings, made: time.Now()}
	switch f.Type {
	case config.EPICS:
		f.epics = epicsfeed.New(f.Name, f.EPICS, d.intake, &d.health)
		f.run, f.flush = f.epics.Run, f.epics.Flush
	case config.MQTT:
		secure, err := f.BrokerTLS.Load()
		client := mqttfeed.New(f.Name, f.MQTT, secure, d.intake, &d.health)
		f.run, f.flush = client.Run, client.Flush
		return f, err
	case config.Frames:
		f.frames = framefeed.New(f.Name, f.Frames, d.intake)
		f.frames.Health = &d.health
		return f, d.overSocket(f, f.frames.NewReader, func() socket.Receiver { return f.frames.NewDecoded() })
	default:
		return f, d.overSocket(f,
			func() socket.Stream { return linefeed.NewStream(d.intake, f.Name, f.Precision) },
			func() socket.Receiver { return linefeed.NewDatagrams(d.intake, f.Name, f.Precision) })
	}
	return f, nil
}

func (d *Daemon) overSocket(f *feed, newStream func() socket.Stream, newReceiver func() socket.Receiver) error {
	secure, err := f.TLS.Load()
	guard := socket.Guard{Sources: f.Allow, TLS: secure}
	if f.UDP {
		port := &socket.Port{Name: f.Name, Intake: d.intake, Guard: guard, NewReceiver: newReceiver}
		f.run, f.flush = func(ctx context.Context) { port.Serve(ctx, f.listener.(*socket.UDP)) }, port.Flush
		return err
	}
	connections := &socket.Feed{Name: f.Name, Intake: d.intake, Health: &d.health, Guard: guard, NewStream: newStream}
	f.run, f.flush = func(ctx context.Context) { connections.Dial(ctx, f.Dial) }, connections.Flush
	if f.Listen != "" {
		f.run = func(ctx context.Context) { connections.Listen(ctx, f.listener.(*net.TCPListener)) }
	}
	return err
}

func (f *feed) listen(ctx context.Context) (err error) {
	if f.UDP {
		f.listener, err = socket.ListenUDP(ctx, f.Listen)
	} else {
		f.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", f.Listen)
	}
	return err
}

func (f *feed) address() string {
	if f.listener != nil {
		return f.listener.Addr().String()
	}
	return cmp.Or(f.Dial, f.MQTT.Address, strings.Join(f.EPICS.Addresses, " "))
}
