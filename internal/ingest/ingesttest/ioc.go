package ingesttest

import (
	"bytes"
	"encoding/binary"
	"math"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/wire/ca"
)

var be = binary.BigEndian

// IOC is a Channel Access server on loopback, with as much of the protocol as a monitor needs.
type IOC struct {
	// Address is where it answers searches.
	Address string

	mu  sync.Mutex
	pvs []*PV
}

// PV is a process variable of an IOC.
type PV struct {
	Name, Unit string
	Type       ca.Type
	// Choices are the names of an enum's values.
	Choices []string

	// present is the last update, which each new monitor gets. The monitor is on conn.
	present *ca.Message
	conn    net.Conn
	monitor uint32
}

// NewIOC serves some PVs until the test ends.
func NewIOC(t testing.TB, pvs ...*PV) *IOC {
	ioc := &IOC{pvs: pvs}
	port := server(t, ioc.serve).Port
	searches, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp4", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { searches.Close() })
	ioc.Address = searches.LocalAddr().String()
	go ioc.answer(searches, uint16(port))
	return ioc
}

func (ioc *IOC) find(name string) int {
	return slices.IndexFunc(ioc.pvs, func(pv *PV) bool { return pv.Name == name })
}

func (ioc *IOC) answer(searches net.PacketConn, port uint16) {
	for datagram := make([]byte, 64<<10); ; {
		n, client, err := searches.ReadFrom(datagram)
		if err != nil {
			return
		}
		var m ca.Message
		for messages := bytes.NewReader(datagram[:n]); m.Read(messages) == nil; {
			if m.Command == ca.Search && ioc.find(ca.Terminated(m.Payload)) >= 0 {
				_, _ = searches.WriteTo(ca.Message{Command: ca.Search, Type: port, First: math.MaxUint32, Second: m.First}.Append(nil), client)
			}
		}
	}
}

func (ioc *IOC) serve(conn net.Conn) {
	for m := new(ca.Message); m.Read(conn) == nil; {
		ioc.mu.Lock()
		if reply := ioc.reply(conn, m); reply != nil {
			_, _ = conn.Write(reply.Append(nil)) // if the client is gone, the next read says so
		}
		ioc.mu.Unlock()
	}
}

func (ioc *IOC) reply(conn net.Conn, m *ca.Message) *ca.Message {
	switch m.Command {
	case ca.Version, ca.Echo:
		return m
	case ca.CreateChannel:
		at := ioc.find(ca.Terminated(m.Payload))
		if at < 0 {
			return nil
		}
		return &ca.Message{Command: ca.CreateChannel, Type: uint16(ioc.pvs[at].Type), Count: 1, First: m.First, Second: uint32(at)}
	case ca.EventAdd:
		return ioc.pvs[m.First].subscribe(conn, m)
	}
	return nil
}

func (pv *PV) subscribe(conn net.Conn, m *ca.Message) *ca.Message {
	reply := &ca.Message{Command: ca.EventAdd, Type: m.Type, Count: 1, First: ca.Normal, Second: m.Second}
	switch ca.Type(m.Type) {
	case ca.Units:
		reply.Payload = append(make([]byte, 8), ca.Text(pv.Unit)...)
	case ca.EnumNames:
		reply.Payload = be.AppendUint16(make([]byte, 4), uint16(len(pv.Choices)))
		for _, choice := range pv.Choices {
			reply.Payload = append(reply.Payload, append([]byte(choice), make([]byte, 26-len(choice))...)...)
		}
	default:
		pv.conn, pv.monitor = conn, m.Second
		reply = pv.present
		if reply != nil {
			reply.Second = m.Second
		}
	}
	return reply
}

// Update is a new value of a PV.
type Update struct {
	// Seconds counts from 1990, and is 0 for an update with no time.
	Seconds  uint32
	Severity uint16
	// Data is Count elements of the PV's type, big-endian.
	Count uint32
	Data  []byte
}

// Doubles returns an update of a PV of that type.
func Doubles(seconds uint32, values ...float64) Update {
	u := Update{Seconds: seconds, Count: uint32(len(values))}
	for _, value := range values {
		u.Data = be.AppendUint64(u.Data, math.Float64bits(value))
	}
	return u
}

// Post waits until a client monitors a PV, and gives that its next value.
func (ioc *IOC) Post(t testing.TB, name string, u Update) {
	t.Helper()
	pv := ioc.pvs[ioc.find(name)]
	payload := be.AppendUint32(be.AppendUint32(be.AppendUint16(make([]byte, 2), u.Severity), u.Seconds), 0)
	padding := map[ca.Type]int{ca.Enum: 2, ca.Char: 3, ca.Double: 4}[pv.Type]
	payload = slices.Concat(payload, make([]byte, padding), u.Data)
	Eventually(t, name+" is monitored", func() bool {
		ioc.mu.Lock()
		defer ioc.mu.Unlock()
		if pv.conn == nil {
			return false
		}
		pv.present = &ca.Message{Command: ca.EventAdd, Type: uint16(pv.Type + ca.WithTime), Count: u.Count, First: ca.Normal, Second: pv.monitor, Payload: payload}
		_, err := pv.conn.Write(pv.present.Append(nil))
		return err == nil
	})
}

// HangUp ends every connection that monitors a PV.
func (ioc *IOC) HangUp() {
	ioc.mu.Lock()
	defer ioc.mu.Unlock()
	for _, pv := range ioc.pvs {
		if pv.conn != nil {
			pv.conn.Close()
			pv.conn = nil
		}
	}
}
