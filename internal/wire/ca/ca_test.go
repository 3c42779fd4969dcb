package ca

import (
	"bytes"
	"testing"
	"unicode/utf8"
)

func stamped(seconds, ns uint32) Message {
	return Message{Command: EventAdd, Type: uint16(Double + WithTime), Count: 1, Payload: append(be.AppendUint32(be.AppendUint32(make([]byte, 4), seconds), ns), make([]byte, 12)...)}
}

func TestOnlyAValidTimeIsKept(t *testing.T) {
	for stamp, want := range map[[2]uint32]int64{{1, 999_999_999}: 631152001_999_999_999, {0, 0}: 0, {1, 1e9}: 0} {
		m := stamped(stamp[0], stamp[1])
		if update, err := m.Update(); err != nil || update.Time != want || len(update.Data) != 8 {
			t.Errorf("%v gave %+v, %v", stamp, update, err)
		}
	}
}

func FuzzMessage(f *testing.F) {
	f.Add(stamped(1, 2).Append(Subscribing(1, 2, EnumNames, 1<<16, OnProperty).Append(nil)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var m Message
		for source := bytes.NewReader(stream); m.Read(source) == nil; {
			for _, text := range append(m.Names(), string(m.Unit()), m.Complaint()) {
				if !utf8.ValidString(text) {
					t.Fatalf("%q is not text", text)
				}
			}
			if update, err := m.Update(); err == nil && update.Native != String && len(update.Data) != update.Count*update.Type.Size() {
				t.Fatalf("%d elements in %d bytes", update.Count, len(update.Data))
			}
		}
	})
}
