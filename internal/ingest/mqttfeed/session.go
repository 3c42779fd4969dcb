// Package mqttfeed takes in the messages of an MQTT broker.
package mqttfeed

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/timing"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const (
	atLeastOnce = 1
	answerTime  = 10 * time.Second
	redialEvery = 500 * time.Millisecond
)

// The versions of the protocol.
const (
	Version5 = "5"
	Version3 = "3.1.1"
)

// Spec describes a broker, and what to take from it.
type Spec struct {
	Broker string
	// Version is "" for the newest that the broker speaks.
	Version string
	// TLS is nil for a plain connection.
	TLS                      ingest.TLSFiles
	ClientID, User, Password string
	KeepAlive, SessionExpiry time.Duration
	Subscriptions            []Subscription
	// Shots, if set, names the MQTT topics of a timing system.
	Shots *timing.Spec
}

// Feed is one client of a broker.
type Feed struct {
	Spec
	name    string
	tls     *tls.Config
	intake  *ingest.Intake
	health  *health.Board
	flushes chan chan struct{}

	batch       *ingest.Batch
	latest      *ingest.Latest
	origins     map[string]record.Origin // by MQTT topic
	continuity  continuity
	shots       *timing.Follower
	shotSources []string
	// unsubscribed is set from the start of a new session until the broker has answered its subscriptions.
	unsubscribed atomic.Bool
}

// Open implements ingest.FeedSpec, for subscriptions that are valid.
func (s *Spec) Open(c ingest.FeedContext) (_ ingest.Feed, err error) {
	f := &Feed{Spec: *s, name: c.Name, intake: c.Intake, health: c.Health, flushes: make(chan chan struct{}), origins: map[string]record.Origin{}}
	f.shots, f.shotSources = timing.NewFollower(s.Shots, c), s.Shots.Sources()
	if s.TLS != nil {
		if f.tls, err = s.TLS.Load(); err != nil {
			return nil, err
		}
	}
	return f, nil
}

// Address is that of the broker.
func (f *Feed) Address() string { return f.Broker }

// Run keeps a session until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	defer f.health.Report("feed "+f.name, nil)
	defer f.health.Report("shots of feed "+f.name, nil)
	f.shots.Recall()
	for more := true; more; more = sleep.For(ctx, redialEvery) {
		err := f.attend(ctx, cmp.Or(f.Version, Version5))
		if errors.Is(err, errOtherVersion) && f.Version == "" {
			err = f.attend(ctx, Version3)
		}
		if ctx.Err() == nil {
			f.health.Report("feed "+f.name, fmt.Errorf("the broker at %s: %w", f.Broker, err))
		}
	}
}

// client is a connection in one version of the protocol.
type client interface {
	// subscribe returns the QoS that was granted for each filter, or why none was.
	subscribe(ctx context.Context, filters []string) ([]byte, error)
	unsubscribe(ctx context.Context, filters []string) error
	disconnect()
}

// session is one connection. What it has not acknowledged, the broker sends again on the next.
type session struct {
	client
	inbox   inbox
	deliver func(message)
	hangUp  context.CancelCauseFunc
}

func (f *Feed) attend(ctx context.Context, version string) error {
	connected, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	if err := f.loadContinuity(); err != nil {
		return err
	}
	conn, err := f.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	s := &session{hangUp: hangUp, inbox: inbox{arrived: make(chan struct{}, 1), hold: f.intake.Memory.Lasting(memory.Feeds)}}
	runtime.AddCleanup(s, (*memory.Hold).Release, s.inbox.hold) // the client may still deliver for a moment after the session
	s.deliver = func(m message) {
		if !s.inbox.put(m, f.intake.Rules().Limits.LineSize) {
			f.intake.Lose(f.name, ingest.QueueFull, 1)
		}
	}
	connect, kept := f.connectVersion5, false
	if version == Version3 {
		connect = f.connectVersion3
	}
	if s.client, kept, err = connect(connected, conn, s); err != nil {
		return err
	} else if err := f.checkSession(kept); err != nil {
		return err
	}
	open := f.intake.Metrics.FeedConnections.WithLabelValues(f.name)
	open.Inc()
	defer open.Dec()
	subscribed := make(chan struct{})
	go func() { // a resumed session's messages come at once, and can hold up the answer
		defer close(subscribed)
		if err := f.subscribe(connected, s); connected.Err() != nil {
			return
		} else if errors.Is(err, errRefused) || err == nil {
			f.health.Report("feed "+f.name, err)
		} else {
			hangUp(err)
		}
	}()
	hangUp(f.consume(ctx, connected, s))
	<-subscribed
	time.Sleep(10 * ackInterval) // for the last acknowledgements to leave
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	s.disconnect()
	return context.Cause(connected)
}

func (f *Feed) dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: answerTime}
	if f.tls != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: f.tls}).DialContext(ctx, "tcp", f.Broker)
	}
	return dialer.DialContext(ctx, "tcp", f.Broker)
}

var errRefused = errors.New("the broker refused a subscription")

// subscribe also ends what an earlier config subscribed to, since the broker keeps that with the session.
func (f *Feed) subscribe(ctx context.Context, s *session) error {
	var before []string
	wanted := slices.Clone(f.shotSources)
	for _, each := range f.Subscriptions {
		wanted = append(wanted, each.Filter.String())
	}
	bookmark := "filters." + f.name
	_ = f.intake.Bookmarks.Load(bookmark, &before) // without it, an old filter's messages are dead letters
	ended := slices.DeleteFunc(slices.Clone(before), func(filter string) bool { return slices.Contains(wanted, filter) })
	if len(ended) > 0 {
		if err := s.unsubscribe(ctx, ended); err != nil {
			return err
		}
	}
	if !slices.Equal(before, wanted) {
		if err := f.intake.Bookmarks.Save(bookmark, wanted); err != nil {
			return err
		}
	}
	answers, err := s.subscribe(ctx, wanted)
	if err != nil {
		return err
	}
	f.unsubscribed.Store(false)
	for i, granted := range answers[:min(len(answers), len(wanted))] {
		if granted != atLeastOnce {
			return fmt.Errorf("%w at QoS 1, to %s, with the reason 0x%02X", errRefused, wanted[i], granted)
		}
	}
	return nil
}
