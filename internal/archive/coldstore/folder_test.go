package coldstore

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/disk/simdisk"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestFilesAreWholeOrAbsentAndNeverReplaced(t *testing.T) {
	const folder, names = "topic/p0", 12
	commits := 0
	testenv.Seeds(t, 1000, func(t *testing.T, random *rand.Rand) {
		fsys := simdisk.New(random)
		store := NewFolder(fsys, "/data/cold", "me")
		tried, committed := map[string]bool{}, map[string][]byte{}
		for range 6 {
			fsys.FaultRate = []float64{0, 0.03}[random.IntN(2)]
			fsys.Live(1 + random.IntN(80))
			_ = store.Sweep()
			for !fsys.Dead() {
				name := fmt.Sprintf("%s/%d", folder, random.IntN(names))
				content := bytes.Repeat(fmt.Appendf(nil, "%s try %d;", name, len(tried)), 1+random.IntN(20))
				tried[string(content)] = true
				if Put(t.Context(), store, name, content) != nil {
					continue
				} else if committed[name] != nil {
					t.Fatalf("%s was committed twice", name)
				}
				committed[name] = content
			}
			if random.IntN(3) > 0 {
				fsys.CutPower()
			}
			fsys.Live(-1)
			for number := range names {
				name := fmt.Sprintf("%s/%d", folder, number)
				content, err := disk.ReadFile(fsys, store.path(name))
				if err == nil && !tried[string(content)] {
					t.Fatalf("%s is visible and not whole: %q", name, content)
				} else if committed[name] != nil && !bytes.Equal(content, committed[name]) {
					t.Fatalf("%s was committed, and is lost or changed: %v", name, err)
				}
			}
		}
		commits += len(committed)
	})
	if commits == 0 {
		t.Error("nothing was ever committed, so nothing was proved")
	}
}

func TestTheSecondWriterOfANameLosesAndSweepsOnlyItsOwn(t *testing.T) {
	root := t.TempDir()
	first, second := NewFolder(disk.OS, root, "first"), NewFolder(disk.OS, root, "second")
	slow, err := first.NewUpload()
	testenv.Must(t, errors.Join(err, Put(t.Context(), second, "t/p0/0", []byte("won")), second.Sweep()))
	defer slow.Close()
	if err := slow.Commit(t.Context(), "t/p0/0"); !errors.Is(err, ErrExists) {
		t.Errorf("got %v, want ErrExists", err)
	}
	testenv.Must(t, slow.Commit(t.Context(), "t/p0/1"))
}
