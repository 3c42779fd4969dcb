// Package pva is the messages of EPICS PVAccess that a client needs to monitor PVs.
package pva

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"

	"github.com/ingestd/ingestd/internal/base/memory"
)

var le = binary.LittleEndian

// The commands of the protocol.
const (
	Validation     = 1
	Echo           = 2
	Search         = 3
	SearchResponse = 4
	CreateChannel  = 7
	DestroyChannel = 8
	Validated      = 9
	Monitor        = 13
)

// The bits of a Monitor's subcommand.
const (
	Init    = 0x08
	Destroy = 0x10
	start   = 0x44
)

const (
	magic, version, headerSize = 0xCA, 2, 8
	// The flags of a header. A message that is cut into segments has moreFollows in all but the last.
	control, moreFollows, bigEndian = 0x01, 0x10, 0x80

	// MaxPayload is the most of one message that is read into memory, beside the arrays that its reader expects.
	MaxPayload = 16 << 20
	// keptOfLarge is enough of a larger one to tell what it is about.
	keptOfLarge = 16
)

// ErrTooLarge is for a message of which only the start was kept. The next one can still be read.
var ErrTooLarge = errors.New("the message is over 16 MiB larger than the arrays of its feed's topics")

// Message is one that a server has sent.
type Message struct {
	Command byte
	Payload []byte
	// Arrays is the most bytes of arrays that are expected in one.
	Arrays    int
	header    [headerSize]byte
	bigEndian bool
}

// Read fills the message with the next one that is not a control message, and reuses its payload's memory.
func (m *Message) Read(source io.Reader) (outcome error) {
	header := &m.header
	for m.Payload = m.Payload[:0]; ; {
		if _, err := io.ReadFull(source, header[:]); err != nil {
			return err
		} else if header[0] != magic {
			return errors.New("this is not PVAccess")
		} else if header[2]&control != 0 {
			continue
		}
		m.Command, m.bigEndian = header[3], header[2]&bigEndian != 0
		size, had := int64(m.uint32(header[4:])), int64(len(m.Payload))
		kept := size
		if outcome != nil || had+size > int64(MaxPayload+m.Arrays) {
			kept, outcome = min(size, max(keptOfLarge-had, 0)), ErrTooLarge
		}
		m.Payload = memory.Grow(m.Payload, int(kept))[:had+kept]
		if _, err := io.ReadFull(source, m.Payload[had:]); err != nil {
			return err
		} else if kept < size {
			if _, err := io.CopyN(io.Discard, source, size-kept); err != nil {
				return err
			}
		}
		if header[2]&moreFollows == 0 {
			return outcome
		}
	}
}

// Upcoming appends the requests that the Monitor messages at the start of some bytes are for, until dst is full.
// It is only a hint, and stops at anything unusual.
func Upcoming(dst []uint32, received []byte) []uint32 {
	for len(dst) < cap(dst) && len(received) >= headerSize+4 && received[2]&(control|moreFollows) == 0 && received[3] == Monitor {
		m := Message{bigEndian: received[2]&bigEndian != 0}
		dst = append(dst, m.uint32(received[headerSize:]))
		received = received[min(headerSize+int64(m.uint32(received[4:])), int64(len(received))):]
	}
	return dst
}

func (m *Message) uint16(data []byte) uint16 {
	if m.bigEndian {
		return binary.BigEndian.Uint16(data)
	}
	return le.Uint16(data)
}

func (m *Message) uint32(data []byte) uint32 {
	if m.bigEndian {
		return binary.BigEndian.Uint32(data)
	}
	return le.Uint32(data)
}

// request returns a whole message. Each says its own byte order, and ours is always little-endian.
func request(command byte, payload []byte) []byte {
	return append(le.AppendUint32([]byte{magic, version, 0, command}, uint32(len(payload))), payload...)
}

func appendTexts(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		if len(text) < longSize {
			dst = append(dst, byte(len(text)))
		} else {
			dst = le.AppendUint32(append(dst, longSize), uint32(len(text)))
		}
		dst = append(dst, text...)
	}
	return dst
}

// appendStructure starts the type of a structure that has no name, and so many fields.
func appendStructure(dst []byte, fields byte) []byte { return append(dst, byte(Structure), 0, fields) }

// Searching asks who has some PVs, which are given by their ids. Only a server that has one will answer, to a port of the sender.
func Searching(names map[uint32]string, replyPort uint16, unicast bool) []byte {
	payload := make([]byte, 8, 64) // a sequence number, the flags, and three bytes that are reserved
	if unicast {                   // the server that gets it then passes it on to the others of its host
		payload[4] = 0x80
	}
	anyAddress := netip.IPv4Unspecified().As16()
	payload = appendTexts(append(le.AppendUint16(append(payload, anyAddress[:]...), replyPort), 1), "tcp")
	payload = le.AppendUint16(payload, uint16(len(names)))
	for id, name := range names {
		payload = appendTexts(le.AppendUint32(payload, id), name)
	}
	return request(Search, payload)
}

// Found reads a SearchResponse. The server's address is unspecified if it is the sender's own.
func (m *Message) Found() (server netip.AddrPort, ids []uint32) {
	const serverIDAndSequence = 16
	d := m.Decoder(nil)
	d.take(serverIDAndSequence)
	address, _ := netip.AddrFromSlice(d.take(16))
	server = netip.AddrPortFrom(address.Unmap(), d.uint16())
	if protocol, found := d.text(), d.Byte() != 0; protocol != "tcp" || !found {
		return server, nil
	}
	for count := d.uint16(); count > 0 && d.Err == nil; count-- {
		ids = append(ids, d.Uint32())
	}
	if d.Err != nil {
		return server, nil
	}
	return server, ids
}

// Introducing answers a server's Validation. Where the server takes it, the client names its user and host, for the access rules.
func (m *Message) Introducing(user, host string) []byte {
	const bufferSize, cachedTypes, bufferAndCacheSizes = 64 << 10, 0x7FFF, 6
	d := m.Decoder(nil)
	d.take(bufferAndCacheSizes)
	payload := le.AppendUint16(le.AppendUint16(le.AppendUint32(nil, bufferSize), cachedTypes), 0)
	if !slices.Contains(d.texts(nil, d.count()), "ca") {
		return request(Validation, append(appendTexts(payload, "anonymous"), nullType))
	}
	payload = appendStructure(appendTexts(payload, "ca"), 2)
	payload = append(appendTexts(append(appendTexts(payload, "user"), byte(String)), "host"), byte(String))
	return request(Validation, appendTexts(payload, user, host))
}

// Echoing asks whether the server is there, and tells it that the client is.
func Echoing() []byte { return request(Echo, nil) }

// Creating asks for a channel to a PV.
func Creating(name string, id uint32) []byte {
	return request(CreateChannel, appendTexts(le.AppendUint32(le.AppendUint16(nil, 1), id), name))
}

// Monitoring asks for the type of all fields of a channel. The server is to queue so many updates, and to follow the record's archive deadband or its other.
func Monitoring(serverID, id uint32, queue int, archive bool) []byte {
	payload := append(le.AppendUint32(le.AppendUint32(nil, serverID), id), Init)
	payload = appendStructure(appendTexts(appendStructure(payload, 2), "field"), 0)
	payload = appendStructure(appendTexts(appendStructure(appendTexts(payload, "record"), 1), "_options"), 2)
	payload = append(appendTexts(append(appendTexts(payload, "queueSize"), byte(String)), "DBE"), byte(String))
	return request(Monitor, appendTexts(payload, fmt.Sprint(queue), map[bool]string{true: "ARCHIVE|ALARM", false: "VALUE|ALARM"}[archive]))
}

// Starting asks for a monitor's updates, starting with its present value.
func Starting(serverID, id uint32) []byte {
	return request(Monitor, append(le.AppendUint32(le.AppendUint32(nil, serverID), id), start))
}
