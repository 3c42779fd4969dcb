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
	"github.com/ingestd/ingestd/internal/wire/pva"
)

// PVAServer answers to every name with one PV, a structure with a double as its value. It has one client.
type PVAServer struct {
	// Address is where it answers searches.
	Address string

	mu      sync.Mutex
	conn    net.Conn // once the monitor has started
	monitor []byte
}

func pvaMessage(command byte, parts ...[]byte) []byte {
	const magic, version, fromServer = 0xCA, 2, 0x40
	payload := slices.Concat(parts...)
	return append(binary.LittleEndian.AppendUint32([]byte{magic, version, fromServer, command}, uint32(len(payload))), payload...)
}

// NewPVAServer serves on loopback until the test ends.
func NewPVAServer(t testing.TB) *PVAServer {
	s := &PVAServer{}
	port := server(t, s.serve).Port
	searches, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp4", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { searches.Close() })
	s.Address = searches.LocalAddr().String()
	go func() {
		for datagram := make([]byte, 64<<10); ; {
			n, client, err := searches.ReadFrom(datagram)
			if m := new(pva.Message); err != nil || m.Read(bytes.NewReader(datagram[:n])) != nil {
				return
			}
			ids, address := make([]byte, 16), net.IPv4zero.To16()
			found := []byte("\x03tcp\x01\x01\x00\x00\x00\x00\x00") // one PV, with the id 0
			_, _ = searches.WriteTo(pvaMessage(pva.SearchResponse, ids, address, binary.LittleEndian.AppendUint16(nil, uint16(port)), found), client)
		}
	}()
	return s
}

func (s *PVAServer) serve(conn net.Conn) {
	const success = "\xFF"
	reply := pvaMessage(pva.Validation, make([]byte, 7))
	for m := new(pva.Message); ; {
		if _, err := conn.Write(reply); err != nil || m.Read(conn) != nil {
			return
		}
		switch reply = nil; {
		case m.Command == pva.Validation:
			reply = pvaMessage(pva.Validated, []byte(success))
		case m.Command == pva.CreateChannel:
			reply = pvaMessage(pva.CreateChannel, m.Payload[2:6], m.Payload[2:6], []byte(success))
		case m.Command == pva.Monitor && m.Payload[8] == pva.Init:
			reply = pvaMessage(pva.Monitor, m.Payload[4:9], []byte(success+"\x80\x00\x01\x05value\x43"))
		case m.Command == pva.Monitor:
			s.mu.Lock()
			s.conn, s.monitor = conn, slices.Clone(m.Payload[4:8])
			s.mu.Unlock()
		}
	}
}

// Post waits until the PV is monitored, and gives it its next value. Overrun says that an update before it was dropped.
func (s *PVAServer) Post(t testing.TB, value float64, overrun bool) {
	t.Helper()
	const update, onlyValue, nothing = "\x00", "\x01\x02", "\x00"
	dropped := nothing
	if overrun {
		dropped = onlyValue
	}
	Eventually(t, "the PV is monitored", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.conn == nil {
			return false
		}
		_, err := s.conn.Write(pvaMessage(pva.Monitor, s.monitor, []byte(update+onlyValue), binary.LittleEndian.AppendUint64(nil, math.Float64bits(value)), []byte(dropped)))
		return err == nil
	})
}
