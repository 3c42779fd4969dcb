package ingesttest

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	oldpackets "github.com/eclipse/paho.mqtt.golang/packets"
)

// MQTTBroker is an MQTT 5 broker on loopback for one client at a time. It sends that client whatever a test publishes.
type MQTTBroker struct {
	URL string
	// old is set if it speaks only MQTT 3.1.1.
	old bool

	mu sync.Mutex
	// client is set once it has subscribed.
	client       net.Conn
	filters      []string
	lastID       uint16
	acknowledged int
}

// NewMQTTBroker serves until the test ends.
func NewMQTTBroker(t testing.TB) *MQTTBroker {
	b := &MQTTBroker{}
	b.URL = "mqtt://" + server(t, b.serve).String()
	return b
}

// NewOldMQTTBroker is NewMQTTBroker for one that refuses MQTT 5, as the standard of 3.1.1 says.
func NewOldMQTTBroker(t testing.TB) *MQTTBroker {
	b := &MQTTBroker{old: true}
	b.URL = "mqtt://" + server(t, b.serveOld).String()
	return b
}

func (b *MQTTBroker) serveOld(conn net.Conn) {
	const levelAt, connack, suback, unacceptableVersion = 8, 0x20, 0x90, 1
	defer conn.Close()
	source := bufio.NewReader(conn)
	if start, err := source.Peek(levelAt + 1); err != nil || start[levelAt] != 4 {
		_, _ = conn.Write([]byte{connack, 2, 0, unacceptableVersion})
		return
	}
	for packet, err := oldpackets.ReadPacket(source); err == nil; packet, err = oldpackets.ReadPacket(source) {
		b.mu.Lock()
		switch request := packet.(type) {
		case *oldpackets.ConnectPacket:
			_, _ = conn.Write([]byte{connack, 2, 0, 0})
		case *oldpackets.SubscribePacket:
			b.client = conn
			_, _ = conn.Write(append(be.AppendUint16([]byte{suback, byte(2 + len(request.Qoss))}, request.MessageID), request.Qoss...))
		}
		b.mu.Unlock()
	}
}

func (b *MQTTBroker) serve(conn net.Conn) {
	for packet, err := packets.ReadPacket(conn); err == nil; packet, err = packets.ReadPacket(conn) {
		b.mu.Lock()
		if reply := b.reply(conn, packet); reply != nil {
			_, _ = reply.WriteTo(conn) // if the client is gone, the next read says so
		}
		b.mu.Unlock()
	}
}

func (b *MQTTBroker) reply(conn net.Conn, packet *packets.ControlPacket) io.WriterTo {
	none := &packets.Properties{}
	switch request := packet.Content.(type) {
	case *packets.Connect:
		return &packets.Connack{Properties: none, SessionPresent: len(b.filters) > 0}
	case *packets.Subscribe:
		b.client = conn
		for _, each := range request.Subscriptions {
			b.filters = append(slices.DeleteFunc(b.filters, func(filter string) bool { return filter == each.Topic }), each.Topic)
		}
		return &packets.Suback{Properties: none, PacketID: request.PacketID, Reasons: bytes.Repeat([]byte{1}, len(request.Subscriptions))}
	case *packets.Unsubscribe:
		b.filters = slices.DeleteFunc(b.filters, func(filter string) bool { return slices.Contains(request.Topics, filter) })
		return &packets.Unsuback{Properties: none, PacketID: request.PacketID, Reasons: make([]byte, len(request.Topics))}
	case *packets.Puback:
		b.acknowledged++
	case *packets.Pingreq:
		return &packets.Pingresp{}
	}
	return nil
}

// Publish waits until a client has subscribed, and sends that a message.
func (b *MQTTBroker) Publish(t testing.TB, message packets.Publish) {
	t.Helper()
	Eventually(t, "a client has subscribed", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.client == nil {
			return false
		}
		if b.lastID++; b.old {
			header := oldpackets.FixedHeader{MessageType: oldpackets.Publish, Qos: message.QoS}
			return (&oldpackets.PublishPacket{FixedHeader: header, TopicName: message.Topic, MessageID: b.lastID, Payload: message.Payload}).Write(b.client) == nil
		}
		message.PacketID, message.Properties = b.lastID, &packets.Properties{}
		_, err := message.WriteTo(b.client)
		return err == nil
	})
}

// Acknowledged counts the messages that clients have acknowledged.
func (b *MQTTBroker) Acknowledged() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.acknowledged
}

// Filters returns those that the client's session is subscribed to.
func (b *MQTTBroker) Filters() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.filters)
}

// HangUp ends the client's connection, and keeps its session.
func (b *MQTTBroker) HangUp() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.client != nil {
		b.client.Close()
		b.client = nil
	}
}
