package coldfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// oneFile is a store of one file, and counts the bytes that are read.
type oneFile struct {
	coldstore.Store
	data []byte
	read int
}

func (s *oneFile) Open(context.Context, string, int64) (coldstore.File, error) { return s, nil }
func (s *oneFile) Size(context.Context, string) (int64, error)                 { return int64(len(s.data)), nil }
func (s *oneFile) Close() error                                                { return nil }

func (s *oneFile) ReadAt(into []byte, at int64) (int, error) {
	s.read += len(into)
	return bytes.NewReader(s.data).ReadAt(into, at)
}

func TestAShortcutSkipsTheIndexAndStillFindsDamage(t *testing.T) {
	schema := &topology.Schema{Key: "k", Fields: []topology.Field{{Name: "level", Type: topology.Int16}}}
	var out bytes.Buffer
	w := NewWriter(&out, schema, 1<<30)
	for key := range int16(10_000) {
		b := block.New(schema, block.Series{Key: fmt.Sprintf("key%05d", key)})
		b.Rows, b.Times, b.Columns[0].Data = 1, []int64{10}, block.Bytes([]int16{key})
		testenv.Must(t, w.Add(block.Chunk{Block: b}))
	}
	testenv.Must(t, w.Close(&Progress{Next: 7}))
	store, ref := &oneFile{data: out.Bytes()}, Ref{Topic: "m.d.probe", Size: int64(out.Len())}
	whole, err := Open(t.Context(), store, ref)
	testenv.Must(t, err)
	shortcut, readWhole := whole.Shortcut(), store.read

	store.read = 0
	file, err := shortcut.Open(t.Context(), store, ref)
	testenv.Must(t, err)
	if store.read > readWhole/10 || file.Sum() != whole.Sum() {
		t.Errorf("the shortcut read %d of %d bytes, and gave the checksum %s for %s", store.read, readWhole, file.Sum(), whole.Sum())
	}
	if group, err := file.Group(0); err != nil || block.View[int16](group.Columns[0].Data)[7] != 7 {
		t.Errorf("the first row group came with %v", err)
	}

	store.data[shortcut.Index.Offset+100] ^= 1
	if _, err := file.Runs(); !errors.Is(err, ErrDamaged) {
		t.Errorf("a damaged index gave %v", err)
	}
	store.data[shortcut.Index.Offset+100] ^= 1
	store.data[bytes.LastIndex(store.data, []byte(whole.SchemaText()))+bytes.Index([]byte(whole.SchemaText()), []byte(`"k"`))+1] ^= 1
	if _, err := shortcut.Open(t.Context(), store, ref); !errors.Is(err, ErrDamaged) {
		t.Errorf("a damaged schema gave %v", err)
	}
}
