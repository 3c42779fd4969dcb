package mqttfeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
)

const (
	// window is how many messages the broker may have on their way, unacknowledged.
	window      = 1000
	ackInterval = 2 * time.Millisecond
)

// errOtherVersion is for a broker that has not answered as one of MQTT 5 does.
var errOtherVersion = errors.New("it does not answer in MQTT 5")

// version5 is a client of MQTT 5.
type version5 struct{ *paho.Client }

func (f *Feed) connectVersion5(ctx context.Context, conn net.Conn, s *session) (_ client, sessionKept bool, err error) {
	var c version5
	c.Client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), EnableManualAcknowledgment: true, SendAcksInterval: ackInterval, PacketTimeout: answerTime,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			p := received.Packet
			// If the connection is gone by the acknowledgement, the message comes again.
			s.deliver(message{topic: p.Topic, payload: p.Payload, assured: p.QoS > 0, retained: p.Retain, acknowledge: func() { _ = c.Ack(p) }})
			return true, nil
		}},
		OnClientError: s.hangUp,
		OnServerDisconnect: func(told *paho.Disconnect) {
			s.hangUp(fmt.Errorf("it hung up with the reason 0x%02X, where 0x8E is another client with this client_id", told.ReasonCode))
		},
	})
	answer, err := c.Connect(ctx, &paho.Connect{
		ClientID: f.ClientID, KeepAlive: uint16(f.KeepAlive / time.Second),
		Username: f.User, UsernameFlag: f.User != "", Password: []byte(f.Password), PasswordFlag: f.Password != "",
		Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(f.SessionExpiry / time.Second)), ReceiveMaximum: new(uint16(window)), RequestProblemInfo: true},
	})
	switch {
	case err == nil && answer.ReasonCode == packets.ConnackSuccess:
		return c, answer.SessionPresent, nil
	case answer != nil && answer.ReasonCode >= packets.ConnackUnspecifiedError && answer.ReasonCode != packets.ConnackUnsupportedProtocolVersion:
		return nil, false, fmt.Errorf("it refused the connection: %s", (&packets.Connack{ReasonCode: answer.ReasonCode}).Reason())
	}
	return nil, false, errors.Join(errOtherVersion, err)
}

func (c version5) subscribe(ctx context.Context, filters []string) ([]byte, error) {
	const retainedIfNew = 1
	request := &paho.Subscribe{}
	for _, filter := range filters {
		request.Subscriptions = append(request.Subscriptions, paho.SubscribeOptions{Topic: filter, QoS: atLeastOnce, RetainHandling: retainedIfNew})
	}
	answer, err := c.Subscribe(ctx, request)
	if answer == nil {
		return nil, cmp.Or(err, errRefused)
	}
	return answer.Reasons, nil
}

func (c version5) unsubscribe(ctx context.Context, filters []string) error {
	if answer, err := c.Unsubscribe(ctx, &paho.Unsubscribe{Topics: filters}); answer == nil {
		return err
	}
	return nil
}

func (c version5) disconnect() {
	_ = c.Disconnect(&paho.Disconnect{}) // it may be gone already
}
