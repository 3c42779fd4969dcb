// Package ca is the messages of EPICS Channel Access that a client needs to monitor PVs.
package ca

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

var be = binary.BigEndian

// The commands of the protocol.
const (
	Version          = 0
	EventAdd         = 1
	Search           = 6
	Error            = 11
	ClearChannel     = 12
	ReadNotify       = 15
	CreateChannel    = 18
	ClientName       = 20
	HostName         = 21
	AccessRights     = 22
	Echo             = 23
	CreateFailed     = 26
	ServerDisconnect = 27
)

const (
	// MinorVersion is the first in which an array has only the elements that are in use.
	MinorVersion = 13
	// Normal is the status of an update that has a value.
	Normal = 1
	// MaxPayload is the most of one message that is read into memory.
	MaxPayload = 16 << 20

	headerSize, largeMark = 16, 0xFFFF
)

// These masks say which changes a subscription is told of. A value's are those beyond the record's monitor deadband, MDEL,
// and the log's those beyond its archive deadband, ADEL.
const (
	OnValue    = 1
	OnLog      = 2
	OnAlarm    = 4
	OnProperty = 8
)

// Message is a request or a reply. What its parameters mean depends on its command.
type Message struct {
	Command, Type        uint16
	Count, First, Second uint32
	Payload              []byte
}

// Append adds a request to dst.
func (m Message) Append(dst []byte) []byte {
	size, count := (len(m.Payload)+7)&^7, m.Count
	large := count >= largeMark
	dst = be.AppendUint16(dst, m.Command)
	if large {
		dst = be.AppendUint16(be.AppendUint16(be.AppendUint16(dst, largeMark), m.Type), 0)
	} else {
		dst = be.AppendUint16(be.AppendUint16(be.AppendUint16(dst, uint16(size)), m.Type), uint16(count))
	}
	dst = be.AppendUint32(be.AppendUint32(dst, m.First), m.Second)
	if large {
		dst = be.AppendUint32(be.AppendUint32(dst, uint32(size)), count)
	}
	return append(append(dst, m.Payload...), make([]byte, size-len(m.Payload))...)
}

// Text returns a name as a payload.
func Text(name string) []byte { return append([]byte(name), 0) }

// Searching asks who has a PV. Only a server that does will answer.
func Searching(name string, id uint32) Message {
	const noReplyIfUnknown = 5
	return Message{Search, noReplyIfUnknown, MinorVersion, id, id, Text(name)}
}

// Subscribing asks for a channel's updates, starting with its present value.
func Subscribing(serverID, subscription uint32, as Type, count uint32, mask uint16) Message {
	return Message{EventAdd, uint16(as), count, serverID, subscription, be.AppendUint32(make([]byte, 12), uint32(mask)<<16)}
}

// ErrTooLarge is for a message whose payload was passed over. The next one can still be read.
var ErrTooLarge = errors.New("the message is larger than 16 MiB")

// Read fills the message with the next one, and reuses its payload's memory.
func (m *Message) Read(source io.Reader) error {
	header := slices.Grow(m.Payload[:0], headerSize)[:headerSize]
	if _, err := io.ReadFull(source, header); err != nil {
		return err
	}
	size := int64(be.Uint16(header[2:]))
	*m = Message{be.Uint16(header), be.Uint16(header[4:]), uint32(be.Uint16(header[6:])), be.Uint32(header[8:]), be.Uint32(header[12:]), header[:0]}
	if size == largeMark && m.Count == 0 {
		if _, err := io.ReadFull(source, header[:8]); err != nil {
			return err
		}
		size, m.Count = int64(be.Uint32(header)), be.Uint32(header[4:])
	}
	if size > MaxPayload {
		if _, err := io.CopyN(io.Discard, source, size); err != nil {
			return err
		}
		return ErrTooLarge
	}
	m.Payload = slices.Grow(m.Payload, int(size))[:size]
	_, err := io.ReadFull(source, m.Payload)
	return err
}

// Complaint returns the text of an Error, which follows the request that caused it.
func (m *Message) Complaint() string { return Terminated(m.Payload[min(headerSize, len(m.Payload)):]) }
