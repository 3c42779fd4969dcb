package record

import (
	"encoding/json"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"

	"github.com/ingestd/ingestd/internal/block/blocktest"
)

func FuzzDecodeState(f *testing.F) {
	f.Add("0", "1", "0",
		[]byte(`{"schema":{"key":"id","fields":[{"name":"q","type":"float32","shape":[-1,2]},{"name":"at","type":"timestamp"},`+
			`{"name":"n","type":"uint64"}]},"times":{"q":5,"at":6,"n":7}}`),
		[]byte(`{"time":"1970-01-01T00:00:00.000000007Z","id":"k","q":[[1,"NaN"]],"at":"2020-01-01T00:00:00Z","n":1e19}`))
	f.Fuzz(func(t *testing.T, seq, samples, covers string, header, value []byte) {
		r := &kgo.Record{Key: []byte("k"), Value: value, Headers: []kgo.RecordHeader{
			{Key: ContentTypeHeader, Value: []byte(JSON)},
			{Key: sourceHeader, Value: []byte("s")},
			{Key: seqHeader, Value: []byte(seq)},
			{Key: samplesHeader, Value: []byte(samples)},
			{Key: coversHeader, Value: []byte(covers)},
			{Key: StateHeader, Value: header},
		}}
		stamp, err := ReadStamp(r)
		if err != nil {
			return
		}
		b, err := Decode(r, &block.Decoder{KeyName: "id"}, &stamp)
		if err != nil || b.Block == nil {
			return
		}
		state, _ := DecodeState(r)
		if covered := stamp.Covered(); len(blocktest.Rows(b.Unpack())) != 1 || covered.From >= covered.To || !json.Valid(state.JSON()) {
			t.Fatalf("decoded %q as %s, covering %v", blocktest.Rows(b.Unpack()), state.JSON(), covered)
		}
	})
}
