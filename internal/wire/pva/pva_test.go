package pva

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
)

// gauge is the type and two updates of a structure, big-endian: {value double[], timeStamp{secondsPastEpoch long, nanoseconds int}, any}.
var gauge = slices.Concat(
	appendTexts([]byte{typeToCache, 0, 1, byte(Structure), 0, 3}, "value"), appendTexts([]byte{0x4B}, "timeStamp"),
	appendTexts([]byte{byte(Structure), 0, 2}, "secondsPastEpoch"), appendTexts([]byte{0x23}, "nanoseconds"), appendTexts([]byte{0x22}, "any"), []byte{byte(Variant)},
	[]byte{1, 0x01, 1, 0x3F, 0xF8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x70, 0, 0, 0, 0, 0, 0, 5, byte(String), 1, 'x', 0},
	[]byte{1, 0x10, 0, 0, 0, 7, 1, 0x02},
)

func TestAnUpdateChangesOnlyTheFieldsThatItHas(t *testing.T) {
	types := Types{}
	d := (&Message{Payload: gauge, bigEndian: true}).Decoder(types)
	v := NewRecord(d.Type())
	for _, want := range []string{"false true 000000000000f83f 1879048192000000005 x", "true false 000000000000f83f 1879048192000000007 x"} {
		overrun := d.Update(v)
		if got := fmt.Sprintf("%t %t %x %d %s", overrun, v.Field("value").Changed, v.Field("value").Data, v.Time(), v.Field("any").Held().Text()); got != want || d.Err != nil {
			t.Errorf("got %s, %v\nwant %s", got, d.Err, want)
		}
	}
	if types[1] != v.Type || len(d.rest) > 0 {
		t.Errorf("the types are %v, and %d bytes are left", types, len(d.rest))
	}
}

func TestScalarsThatShareARecordKeepTheirOwnValuesAndTimes(t *testing.T) {
	described := slices.Concat(
		appendTexts([]byte{byte(Structure), 0, 2}, "value"), appendTexts([]byte{0x20}, "timeStamp"),
		appendTexts([]byte{byte(Structure), 0, 2}, "secondsPastEpoch"), appendTexts([]byte{0x23}, "nanoseconds"), []byte{0x22})
	d := (&Message{Payload: described}).Decoder(Types{})
	shared := NewRecord(d.Type())
	if d = (&Message{Payload: gauge}).Decoder(Types{}); !shared.IsScalar() || NewRecord(d.Type()).IsScalar() {
		t.Fatal("a number is not taken for a scalar, or an array is")
	}
	const whole, value, nanoseconds = 0x01, 0x02, 0x10
	var a, b, silent Scalar
	for _, c := range []struct {
		of     *Scalar
		update []byte
		want   string
	}{
		{&a, []byte{1, whole, 0xA1, 1, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0}, "a1 1000000001"},
		{&b, []byte{1, whole, 0xB1, 2, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0}, "b1 2000000002"},
		{&a, []byte{1, nanoseconds, 3, 0, 0, 0, 0}, "a1 1000000003"},
		{&b, []byte{1, value, 0xB2, 0}, "b2 2000000002"},
		{&silent, []byte{1, nanoseconds, 4, 0, 0, 0, 0}, " 0"},
		{&a, []byte{1, value, 0xA2, 0}, "a2 1000000003"},
	} {
		d := (&Message{Payload: c.update}).Decoder(nil)
		d.Update(shared)
		c.of.Complete(shared)
		if got := fmt.Sprintf("%x %d", shared.Main.Data, shared.Time()); got != c.want || d.Err != nil {
			t.Errorf("got %q, %v, want %q", got, d.Err, c.want)
		}
	}
}

func TestUpcomingRequestsAreSeenUpToAnotherKindOfMessage(t *testing.T) {
	update := func(id byte) []byte { return request(Monitor, []byte{id, 0, 0, 0, 0, 0}) }
	for want, received := range map[string][]byte{
		"[7 9]":   slices.Concat(update(7), update(9), Echoing(), update(8)),
		"[7]":     slices.Concat(update(7), update(9)[:headerSize+3]),
		"[1 2 3]": slices.Concat(update(1), update(2), update(3), update(4)),
	} {
		if got := fmt.Sprint(Upcoming(make([]uint32, 0, 3), received)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSegmentsAreJoinedAndALargeMessageIsPassedOver(t *testing.T) {
	segment := func(flags byte, payload []byte) []byte {
		whole := request(Monitor, payload)
		whole[2] = flags
		return whole
	}
	source := bytes.NewReader(slices.Concat(segment(0x10, []byte("a")), segment(control, nil), segment(0x30, []byte("b")), segment(0x20, []byte("c")),
		segment(0x10, []byte("id")), segment(0x20, make([]byte, MaxPayload)), segment(0, []byte("d"))))
	var m Message
	for _, want := range []struct {
		start string
		err   error
	}{{"abc", nil}, {"id", ErrTooLarge}, {"d", nil}, {"", io.EOF}} {
		if err := m.Read(source); !errors.Is(err, want.err) || !bytes.HasPrefix(m.Payload, []byte(want.start)) || len(m.Payload) > keptOfLarge {
			t.Errorf("got %.20q, %v, want %q, %v", m.Payload, err, want.start, want.err)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(gauge, true)
	f.Add(slices.Concat(appendTexts([]byte{0x89, byte(Union), 0, 1}, "a"), []byte{0x8A, 1, 1, 1, 1, 0, 1, 1, 0x20, 7, 0}), false)
	f.Fuzz(func(t *testing.T, payload []byte, bigEndian bool) {
		m := &Message{Payload: payload, bigEndian: bigEndian}
		m.Found()
		Upcoming(make([]uint32, 0, 4), payload)
		m.Introducing("user", "host")
		d := m.Decoder(Types{})
		described := d.Type()
		if described == nil {
			return
		}
		for v := NewRecord(described); d.Err == nil; {
			d.Update(v)
			if held := v.Field("value").Held(); held.Plain != 0 && len(held.Data)%held.Plain.Size() != 0 || v.Time() < 0 {
				t.Fatalf("a %s has %d bytes, at the time %d", held.Plain, len(held.Data), v.Time())
			}
		}
	})
}
