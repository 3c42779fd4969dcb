package disk_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/disk/simdisk"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestAPowerCutLeavesAFileOldOrNewAndNewOnceItWasWritten(t *testing.T) {
	old, updated := strings.Repeat("old ", 50), strings.Repeat("new ", 40)
	interrupted := 0
	testenv.Seeds(t, 300, func(t *testing.T, random *rand.Rand) {
		sim := simdisk.New(random)
		testenv.Must(t, errors.Join(disk.MakeFolder(sim, "/a/b"), disk.WriteFile(sim, "/a/b/c", []byte(old))))
		sim.FaultRate = 0.1
		sim.Live(random.IntN(8))
		writeErr := disk.WriteFile(sim, "/a/b/c", []byte(updated))
		sim.CutPower()
		sim.Live(-1)
		got, err := disk.ReadFile(sim, "/a/b/c")
		if string(got) != updated && (writeErr == nil || string(got) != old) {
			t.Errorf("after a write that gave %v, the file has %q: %v", writeErr, got, err)
		}
		if string(got) == old {
			interrupted++
		}
	})
	if interrupted == 0 {
		t.Error("no power cut interrupted a write")
	}
}

// The tests of the spool and the cold store prove something only if the simulated disk acts as a real one does.
func TestTheRealAndTheSimulatedDiskAgree(t *testing.T) {
	for name, fsys := range map[string]disk.FS{"real": disk.OS, "simulated": simdisk.New(rand.New(rand.NewPCG(1, 1)))} {
		t.Run(name, func(t *testing.T) {
			folder := filepath.Join(t.TempDir(), "x")
			at := func(name string) string { return filepath.Join(folder, name) }
			testenv.Must(t, errors.Join(disk.MakeFolder(fsys, at("sub")), disk.MakeFolder(fsys, at("sub"))))
			testenv.Must(t, errors.Join(disk.WriteFile(fsys, at("b"), []byte("12345")), disk.WriteFile(fsys, at("c"), []byte("other"))))
			if err := fsys.Link(at("b"), at("c")); !errors.Is(err, fs.ErrExist) {
				t.Errorf("a link over another file gave %v", err)
			}
			testenv.Must(t, errors.Join(fsys.Link(at("b"), at("a")), fsys.Remove(at("b")), fsys.Cut(at("a"), 3)))
			entries, err := fsys.List(folder)
			testenv.Must(t, err)
			if len(entries) != 3 || !slices.Equal(entries[:2], []disk.Entry{{Name: "a", Size: 3}, {Name: "c", Size: 5}}) || !entries[2].Folder {
				t.Errorf("the folder has %+v", entries)
			}
			if size, err := fsys.Size(at("a")); size != 3 {
				t.Errorf("the size is %d: %v", size, err)
			}
			if free, total, err := fsys.Space(folder); free <= 0 || free > total {
				t.Errorf("%d of %d bytes are free: %v", free, total, err)
			}
			_, sizeErr := fsys.Size(at("b"))
			_, readErr := disk.ReadFile(fsys, at("b"))
			_, listErr := fsys.List(at("b"))
			for _, err := range []error{sizeErr, readErr, listErr, fsys.Cut(at("b"), 0), fsys.SyncFolder(at("b")), disk.WriteFile(fsys, at("b/c"), nil)} {
				if !errors.Is(err, fs.ErrNotExist) {
					t.Errorf("a name that was removed gave %v", err)
				}
			}
		})
	}
}

func TestAFolderHasOneHolderAtATime(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "data")
	first, err := disk.Lock(folder)
	testenv.Must(t, err)
	if _, err := disk.Lock(folder); !errors.Is(err, disk.ErrLocked) || !strings.Contains(err.Error(), folder) {
		t.Errorf("the second lock gave %v", err)
	}
	testenv.Must(t, first.Close())
	second, err := disk.Lock(folder)
	testenv.Must(t, err)
	testenv.Must(t, second.Close())
}

func TestAScratchFileLeavesNoName(t *testing.T) {
	folder := t.TempDir()
	file, err := disk.Unnamed(folder)
	testenv.Must(t, err)
	defer file.Close()
	_, err = file.WriteString("data")
	if names, _ := os.ReadDir(folder); err != nil || len(names) > 0 {
		t.Errorf("the folder has %v: %v", names, err)
	}
}

func TestAQuotaCountsAsAFullDisk(t *testing.T) {
	for cause, want := range map[error]bool{syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EIO: false} {
		if disk.Full(&os.PathError{Op: "write", Err: cause}) != want {
			t.Errorf("%v: full is %t", cause, !want)
		}
	}
}
