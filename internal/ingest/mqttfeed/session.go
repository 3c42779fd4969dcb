// Package mqttfeed takes in the messages of an MQTT 5 broker.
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
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const (
	// window is how many messages the broker may have on their way, unacknowledged.
	window      = 1000
	ackInterval = 2 * time.Millisecond
	answerTime  = 10 * time.Second
	redialEvery = 500 * time.Millisecond
)

// Spec describes a broker, and what to take from it.
type Spec struct {
	Broker string
	// TLS is nil for a plain connection.
	TLS                      ingest.TLSFiles
	ClientID, User, Password string
	KeepAlive, SessionExpiry time.Duration
	Subscriptions            []Subscription
}

// Feed is one client of a broker.
type Feed struct {
	Spec
	name    string
	tls     *tls.Config
	intake  *ingest.Intake
	health  *health.Board
	flushes chan chan struct{}

	batch      *ingest.Batch
	latest     *ingest.Latest
	origins    map[string]record.Origin // by MQTT topic
	continuity continuity
}

// Open implements ingest.FeedSpec, for subscriptions that are valid.
func (s *Spec) Open(c ingest.FeedContext) (_ ingest.Feed, err error) {
	f := &Feed{Spec: *s, name: c.Name, intake: c.Intake, health: c.Health, flushes: make(chan chan struct{}), origins: map[string]record.Origin{}}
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
	for more := true; more; more = sleep.For(ctx, redialEvery) {
		if err := f.attend(ctx); ctx.Err() == nil {
			f.health.Report("feed "+f.name, fmt.Errorf("the broker at %s: %w", f.Broker, err))
		}
	}
}

// session is one connection. What it has not acknowledged, the broker sends again on the next.
type session struct {
	*paho.Client
	inbox inbox
}

func (f *Feed) attend(ctx context.Context) error {
	connected, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	conn, err := f.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	s := &session{inbox: inbox{arrived: make(chan struct{}, 1), hold: f.intake.Memory.Lasting(memory.Feeds)}}
	runtime.AddCleanup(s, (*memory.Hold).Release, s.inbox.hold) // the client may still deliver for a moment after the session
	s.Client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), EnableManualAcknowledgment: true, SendAcksInterval: ackInterval, PacketTimeout: answerTime,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			if !s.inbox.put(received.Packet, f.intake.Rules().Limits.LineSize) {
				f.intake.Lose(f.name, ingest.QueueFull, 1)
			}
			return true, nil
		}},
		OnClientError: hangUp,
		OnServerDisconnect: func(told *paho.Disconnect) {
			hangUp(fmt.Errorf("it hung up with the reason 0x%02X, where 0x8E is another client with this client_id", told.ReasonCode))
		},
	})
	if err := f.connect(connected, s); err != nil {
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
	_ = s.Disconnect(&paho.Disconnect{}) // it may be gone already
	return context.Cause(connected)
}

func (f *Feed) dial(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: answerTime}
	if f.tls != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: f.tls}).DialContext(ctx, "tcp", f.Broker)
	}
	return dialer.DialContext(ctx, "tcp", f.Broker)
}

func (f *Feed) connect(ctx context.Context, s *session) error {
	answer, err := s.Connect(ctx, &paho.Connect{
		ClientID: f.ClientID, KeepAlive: uint16(f.KeepAlive / time.Second),
		Username: f.User, UsernameFlag: f.User != "", Password: []byte(f.Password), PasswordFlag: f.Password != "",
		Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(f.SessionExpiry / time.Second)), ReceiveMaximum: new(uint16(window)), RequestProblemInfo: true},
	})
	if err != nil && answer != nil {
		return fmt.Errorf("it refused the connection: %s", (&packets.Connack{ReasonCode: answer.ReasonCode}).Reason())
	} else if err != nil {
		return err
	}
	return f.checkSession(answer.SessionPresent)
}

var errRefused = errors.New("the broker refused a subscription")

// subscribe also ends what an earlier config subscribed to, since the broker keeps that with the session.
func (f *Feed) subscribe(ctx context.Context, s *session) error {
	const atLeastOnce, retainedIfNew = 1, 1
	var before, wanted []string
	request := &paho.Subscribe{}
	for _, each := range f.Subscriptions {
		wanted = append(wanted, each.Filter.String())
		request.Subscriptions = append(request.Subscriptions, paho.SubscribeOptions{Topic: each.Filter.String(), QoS: atLeastOnce, RetainHandling: retainedIfNew})
	}
	bookmark := "filters." + f.name
	_ = f.intake.Bookmarks.Load(bookmark, &before) // without it, an old filter's messages are dead letters
	ended := slices.DeleteFunc(slices.Clone(before), func(filter string) bool { return slices.Contains(wanted, filter) })
	if len(ended) > 0 {
		if answer, err := s.Unsubscribe(ctx, &paho.Unsubscribe{Topics: ended}); answer == nil {
			return err
		}
	}
	if !slices.Equal(before, wanted) {
		if err := f.intake.Bookmarks.Save(bookmark, wanted); err != nil {
			return err
		}
	}
	answer, err := s.Subscribe(ctx, request)
	if answer == nil {
		return cmp.Or(err, errRefused)
	}
	for i, granted := range answer.Reasons[:min(len(answer.Reasons), len(wanted))] {
		if granted != atLeastOnce {
			return fmt.Errorf("%w at QoS 1, to %s, with the reason 0x%02X", errRefused, wanted[i], granted)
		}
	}
	return nil
}
