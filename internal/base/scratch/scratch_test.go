package scratch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

// cramped returns a space whose budget has nothing to spare.
func cramped(t *testing.T) *Space {
	budget := memory.New(memory.LeastLimit)
	budget.Lasting(memory.State).Resize(1 << 30)
	return &Space{Folder: t.TempDir(), Budget: budget}
}

func expectView(t *testing.T, view View, want map[string][]byte, from string) {
	t.Helper()
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(key string) bool { return key < from })
	for key, value := range view.From(from) {
		if len(keys) == 0 || key != keys[0] || !bytes.Equal(value, want[key]) {
			t.Fatalf("got %s = %.20q, with %d keys to come", key, value, len(keys))
		}
		keys = keys[1:]
	}
	if len(keys) > 0 || view.Err() != nil {
		t.Fatalf("%d keys are missing, and the error is %v", len(keys), view.Err())
	}
}

func TestAMapAndItsSnapshotsAgreeWithGosOwn(t *testing.T) {
	space, random := cramped(t), rand.New(rand.NewPCG(1, 2))
	m, want := space.NewMap(memory.State), map[string][]byte{}
	var views []View
	var wants []map[string][]byte
	for step := range 100_000 {
		key := fmt.Sprint(random.IntN(20_000))
		if got := m.Get(key); !bytes.Equal(got, want[key]) || (got == nil) != (want[key] == nil) {
			t.Fatalf("step %d: %s is %q, not %q", step, key, got, want[key])
		}
		if random.IntN(4) == 0 {
			delete(want, key)
			testenv.Must(t, m.Delete(key))
		} else {
			want[key] = bytes.Repeat([]byte{byte(step)}, random.IntN(300))
			testenv.Must(t, m.Put(key, want[key]))
		}
		if step%20_000 == 19_999 {
			views, wants = append(views, m.Snapshot()), append(wants, maps.Clone(want))
		}
	}
	if held := space.Budget.Account(memory.State).Bytes - 1<<30; space.OnDisk() == 0 || held > 2*leastRecent {
		t.Errorf("it has %d bytes on disk, and %d in memory", space.OnDisk(), held)
	}
	edited := views[1].Edit(space, memory.State)
	testenv.Must(t, edited.Put("new", []byte("1")))
	for i := range views {
		expectView(t, views[i], wants[i], "")
		expectView(t, views[i], wants[i], "1500")
	}
	wants[1]["new"] = []byte("1")
	expectView(t, edited.View, wants[1], "")
}

func TestAGrowingMapHasFewFilesAndIsSeldomRewritten(t *testing.T) {
	m, value := cramped(t).NewMap(memory.State), make([]byte, 30<<10)
	const items = 5000
	written, last := int64(0), (*segment)(nil)
	for i := range items {
		testenv.Must(t, m.Put(fmt.Sprint(i), value))
		if len(m.segments) > 0 && m.segments[0] != last {
			last, written = m.segments[0], written+m.segments[0].items
		}
		if len(m.segments) > 3*mergeWidth {
			t.Fatalf("it has %d files after %d items", len(m.segments), i)
		}
	}
	if written > 4*items {
		t.Errorf("%d items were written for %d", written, items)
	}
	if m.Close(); m.space.OnDisk() != 0 {
		t.Errorf("%d bytes are left on disk", m.space.OnDisk())
	}
}

func TestDamageToAMapsFileIsReported(t *testing.T) {
	m := cramped(t).NewMap(memory.State)
	testenv.Must(t, m.Put("key", make([]byte, 2*leastRecent)))
	_, err := m.segments[0].file.WriteAt([]byte{1, 2, 3}, 5)
	testenv.Must(t, err)
	if got := m.Snapshot().Get("key"); got != nil || !errors.Is(m.Err(), errDamaged) {
		t.Fatalf("got %d bytes, and the error %v", len(got), m.Err())
	}
}

func TestAMapWithoutADiskKeepsItsKeys(t *testing.T) {
	space := cramped(t)
	space.Folder += "/missing"
	m := space.NewMap(memory.State)
	if err := m.Put("key", make([]byte, 2*leastRecent)); err == nil || len(m.Get("key")) != 2*leastRecent {
		t.Fatalf("the error is %v, and the value has %d bytes", err, len(m.Get("key")))
	}
}

func TestABufferGivesBackWhatWasWritten(t *testing.T) {
	for name, space := range map[string]*Space{"roomy": {Folder: t.TempDir()}, "cramped": cramped(t)} {
		b, random := space.NewBuffer(memory.State), rand.NewChaCha8([32]byte{})
		var want []byte
		for step := range 60 {
			data := make([]byte, rand.IntN(3*ChunkSize))
			_, _ = random.Read(data)
			_, err := b.Write(data)
			if want = append(want, data...); step%25 == 24 {
				err = errors.Join(err, b.Evict())
			}
			from := rand.IntN(len(want) + 1)
			got, readErr := io.ReadAll(io.NewSectionReader(b, int64(from), 1<<40))
			if err = errors.Join(err, readErr); err != nil || !bytes.Equal(got, want[from:]) {
				t.Fatalf("%s, step %d: got %d bytes of %d, and %v", name, step, len(got), len(want)-from, err)
			}
		}
		if b.Close(); space.OnDisk() != 0 || b.Size() != 0 {
			t.Errorf("%s: %d bytes are left on disk", name, space.OnDisk())
		}
	}
}
