package ca

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

func fromHex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	testenv.Must(t, err)
	return data
}

func TestRequestsHaveTheProtocolsBytes(t *testing.T) {
	for want, request := range map[string]Message{
		"0006 0008 0005 000d 00000007 00000007 50463100 00000000":                                    Searching("PF1", 7),
		"0001 0010 0014 0003 00000009 00000002 000000000000000000000000 0005 0000":                   Subscribing(9, 2, Double+WithTime, 3, OnValue|OnAlarm),
		"0001 ffff 0012 0000 00000009 00000002 00000010 00010000 000000000000000000000000 0008 0000": Subscribing(9, 2, Char+WithTime, 1<<16, OnProperty),
	} {
		sent := request.Append(nil)
		if !bytes.Equal(sent, fromHex(t, want)) {
			t.Errorf("got %x, want %s", sent, want)
		}
		var back Message
		testenv.Must(t, back.Read(bytes.NewReader(sent)))
		back.Payload = back.Payload[:len(request.Payload)]
		if !reflect.DeepEqual(back, request) {
			t.Errorf("%+v was read back as %+v", request, back)
		}
	}
}

func TestTheMessageAfterOneThatIsTooLargeIsRead(t *testing.T) {
	large := fromHex(t, "0001 ffff 0012 0000 00000001 00000002 01000008 01000008")
	stream := bytes.NewReader(slices.Concat(large, make([]byte, MaxPayload+8), Message{Command: Echo}.Append(nil), large[:9]))
	var m Message
	if err := m.Read(stream); !errors.Is(err, ErrTooLarge) || m.Second != 2 {
		t.Errorf("got %v for the subscription %d", err, m.Second)
	}
	if err := m.Read(stream); err != nil || m.Command != Echo {
		t.Errorf("got %+v and %v", m, err)
	}
	if err := m.Read(stream); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("half a header gave %v", err)
	}
}

// stamp is a status, a major alarm, and a time of one second and two nanoseconds after 1990.
const stamp = "0000 0002 00000001 00000002"

func TestEachTypeHasItsValuesAfterItsOwnPadding(t *testing.T) {
	for native, c := range []struct {
		payload string
		count   uint32
		as      topology.Type
		want    []byte
	}{
		{"4f4e00", 1, topology.String, []byte("ON\x00")},
		{"eeee fffe 0003", 2, topology.Int16, block.Bytes([]int16{-2, 3})},
		{"3fc00000", 1, topology.Float32, block.Bytes([]float32{1.5})},
		{"eeee 0002", 1, topology.Uint16, block.Bytes([]uint16{2})},
		{"eeeeee 01 02 ee", 2, topology.Uint8, []byte{1, 2}},
		{"fffffffe", 1, topology.Int32, block.Bytes([]int32{-2})},
		{"eeeeeeee c004000000000000", 1, topology.Float64, block.Bytes([]float64{-2.5})},
	} {
		m := Message{Type: uint16(Type(native) + WithTime), Count: c.count, Payload: fromHex(t, stamp+c.payload)}
		update, err := m.Update()
		if err != nil || update.Type != c.as || !bytes.Equal(update.Data, c.want) || update.Severity.String() != "MAJOR" || update.Time != 631152001_000000002 {
			t.Errorf("the DBR type %d gave %+v and %v", native, update, err)
		}
		m.Count += 2
		if _, err := m.Update(); err == nil {
			t.Errorf("the DBR type %d took more elements than its payload has", native)
		}
	}
	if _, err := (&Message{Type: uint16(Double), Payload: make([]byte, 64)}).Update(); err == nil {
		t.Error("an update without a time was taken")
	}
}

func TestPaddingIsNoPartOfAnUpdatesContent(t *testing.T) {
	content := func(text string, severity Severity, at int64) string {
		return string((&Update{Native: String, Data: []byte(text), Severity: severity, Time: at}).AppendContent(nil))
	}
	base := content("ON\x00abc", 0, 1)
	if base != content("ON\x00xyz", 0, 1) || base == content("OK\x00abc", 0, 1) || base == content("ON", 1, 1) || base == content("ON", 0, 2) {
		t.Error("two updates have the same content only if their text, severity and time are the same")
	}
}

func TestUnitsAndNamesAreText(t *testing.T) {
	if unit := (&Message{Payload: []byte("........\xb0C\x00junk")}).Unit(); Terminated(unit) != "°C" {
		t.Errorf("a unit in Latin-1 is %q", unit)
	}
	payload := append(fromHex(t, "0000 0000 0002"), make([]byte, 3*26)...)
	copy(payload[6:], "Closed")
	copy(payload[6+26:], "Open")
	if names := (&Message{Payload: payload}).Names(); !slices.Equal(names, []string{"Closed", "Open"}) {
		t.Errorf("the names are %q", names)
	}
}
