package frames

import (
	"bytes"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/topology"
)

func FuzzSplit(f *testing.F) {
	noise := make([]byte, 20_000)
	for i := range noise {
		noise[i] = byte(i * i >> 3)
	}
	for format := range uint8(6) {
		for _, channels := range []uint8{0, 2, 3, 7, 12, 31, 200} {
			f.Add(noise, channels, format)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, channels, format uint8) {
		sample := Sample{Type: []topology.Type{topology.Int16, topology.Float32, topology.Float64}[format%3], BigEndian: format%2 == 1}
		splitter, size := Splitter{Sample: sample, Channels: 1 + int(channels)}, sample.Type.Size()
		data = data[:len(data)/splitter.RowSize()*splitter.RowSize()]
		want := make([][]byte, splitter.Channels)
		for at := 0; at < len(data); at += size {
			value, channel := bytes.Clone(data[at:at+size]), at/size%splitter.Channels
			if sample.BigEndian {
				slices.Reverse(value)
			}
			want[channel] = append(want[channel], value...)
		}
		for _, portable := range []bool{false, true} {
			splitter := Splitter{Sample: sample, Channels: splitter.Channels, portable: portable}
			if !slices.EqualFunc(splitter.Split(data), want, bytes.Equal) {
				t.Errorf("%d channels of %+v were split wrongly; portable is %t", splitter.Channels, sample, portable)
			}
		}
	})
}
