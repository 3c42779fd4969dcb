package mqttfeed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// version3 is a client of MQTT 3.1.1.
type version3 struct{ mqtt.Client }

var errFlooded = errors.New("it sent more unacknowledged messages than fit in memory, and will send them again")

func (f *Feed) connectVersion3(ctx context.Context, conn net.Conn, s *session) (_ client, sessionKept bool, err error) {
	const level311 = 4
	options := mqtt.NewClientOptions().AddBroker("tcp://" + f.Broker).SetProtocolVersion(level311).SetClientID(f.ClientID).SetUsername(f.User).SetPassword(f.Password).
		SetCleanSession(false).SetAutoReconnect(false).SetAutoAckDisabled(true).SetKeepAlive(f.KeepAlive).SetConnectTimeout(answerTime).SetWriteTimeout(answerTime).
		SetCustomOpenConnectionFn(func(*url.URL, mqtt.ClientOptions) (net.Conn, error) { return conn, nil }).
		SetConnectionLostHandler(func(_ mqtt.Client, cause error) { s.hangUp(cause) }).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			if m.Qos() > 0 && (s.inbox.full() || ctx.Err() != nil) { // this version has no window that would hold the broker back
				s.hangUp(errFlooded)
				return
			}
			s.deliver(message{topic: m.Topic(), payload: m.Payload(), assured: m.Qos() > 0, retained: m.Retained(), acknowledge: m.Ack})
		})
	c := version3{mqtt.NewClient(options)}
	connecting := c.Connect()
	if err := await(ctx, connecting); err != nil {
		return nil, false, fmt.Errorf("it refused the connection: %w", err)
	}
	return c, connecting.(*mqtt.ConnectToken).SessionPresent(), nil
}

func await(ctx context.Context, pending mqtt.Token) error {
	select {
	case <-pending.Done():
		return pending.Error()
	case <-time.After(answerTime):
		return fmt.Errorf("it has not answered within %s", answerTime)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c version3) subscribe(ctx context.Context, filters []string) (granted []byte, err error) {
	wanted := map[string]byte{}
	for _, filter := range filters {
		wanted[filter] = atLeastOnce
	}
	pending := c.SubscribeMultiple(wanted, nil)
	if err := await(ctx, pending); err != nil {
		return nil, err
	}
	for _, filter := range filters {
		granted = append(granted, pending.(*mqtt.SubscribeToken).Result()[filter])
	}
	return granted, nil
}

func (c version3) unsubscribe(ctx context.Context, filters []string) error {
	return await(ctx, c.Unsubscribe(filters...))
}

func (c version3) disconnect() {
	const milliseconds = 250
	c.Disconnect(milliseconds)
}
