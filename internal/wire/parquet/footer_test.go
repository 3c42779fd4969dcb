package parquet

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
)

func TestAValueThatIsLeftInTheFileIsFoundThere(t *testing.T) {
	for _, length := range []int{0, 1, 127, 128, 3 << 20} {
		var file bytes.Buffer
		table, long := &block.Table{Rows: 1, Columns: []block.Column{block.Text("name", "long")}}, strings.Repeat("x", length)
		w := NewWriter(&file, table)
		testenv.Must(t, errors.Join(w.Write(table), w.Close(map[string]string{"before": "long", "long": long, "past": "b"})))
		for key, want := range map[string]string{"long": long, "absent": ""} {
			shown := "nothing"
			r, left, err := OpenWithout(bytes.NewReader(file.Bytes()), int64(file.Len()), key, func(_ *Reader, value []byte) { shown = string(value) })
			testenv.Must(t, err)
			if inFile := string(file.Bytes()[left.Offset:][:left.Size]); shown != want || inFile != want {
				t.Errorf("%s has %d bytes: %d were shown, and %d left", key, len(want), len(shown), len(inFile))
			}
			if r.Metadata(key) != "" || r.Metadata("before") != "long" || r.Metadata("past") != "b" || r.Verify(0) != nil {
				t.Errorf("without %s of %d bytes, the rest of the file is not as it was", key, len(want))
			}
		}
	}
}
