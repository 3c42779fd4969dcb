package archive_test

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

// copyStore is a folder with some files, whose names alternate with their contents.
func copyStore(t *testing.T, files ...string) coldstore.Store {
	store := coldstore.NewFolder(disk.OS, t.TempDir(), "test")
	for i := 0; i < len(files); i += 2 {
		testenv.Must(t, coldstore.Put(t.Context(), store, files[i], []byte(files[i+1])))
	}
	return store
}

func TestACopyAddsOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	from, to := copyStore(t, coldstore.IDName, "one", "t/p0/0", "abc", "t/p1/0", "", ".notes/n", "note", ".staging/half", "x"), copyStore(t)
	expectCopy := func(want archive.Copied) {
		t.Helper()
		if got, err := archive.Copy(t.Context(), from, to, nil); err != nil || got != want {
			t.Fatalf("copied %+v, want %+v: %v", got, want, err)
		}
	}
	expectCopy(archive.Copied{Files: 4, Bytes: 10})
	testenv.Must(t, coldstore.Put(t.Context(), from, "t/p0/1", []byte("de")))
	expectCopy(archive.Copied{Files: 1, Bytes: 2, Present: 4})
	expectCopy(archive.Copied{Present: 5})
	if got, err := coldstore.Get(t.Context(), to, "t/p0/1", 2); err != nil || string(got) != "de" {
		t.Errorf("the copy has %q: %v", got, err)
	}
}

func TestACopyWritesNothingIntoAnotherArchive(t *testing.T) {
	t.Parallel()
	for name, there := range map[string][]string{
		"another id":                    {coldstore.IDName, "two"},
		"a file of another size":        {"t/p0/0", "abcd"},
		"another file of the same size": {coldstore.IDName, "one", "t/p0/0", "abd"},
	} {
		from, to := copyStore(t, coldstore.IDName, "one", "a/p0/0", "first", "t/p0/0", "abc"), copyStore(t, there...)
		if _, err := archive.Copy(t.Context(), from, to, nil); err == nil || !strings.Contains(err.Error(), "the destination") {
			t.Errorf("%s gave %v", name, err)
		}
		if _, err := to.Size(t.Context(), "a/p0/0"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("despite %s, a file was copied: %v", name, err)
		}
	}
}

func TestAnEmptyMountPointIsNotCopied(t *testing.T) {
	t.Parallel()
	for _, to := range []coldstore.Store{copyStore(t), copyStore(t, coldstore.IDName, "one")} {
		if _, err := archive.Copy(t.Context(), copyStore(t), to, nil); err == nil || !strings.Contains(err.Error(), "is mounted") {
			t.Errorf("an empty source gave %v", err)
		}
	}
}

// garblingStore stores other bytes than it is given.
type garblingStore struct{ coldstore.Store }

type garblingUpload struct{ coldstore.Upload }

func (s garblingStore) NewUpload() (coldstore.Upload, error) {
	upload, err := s.Store.NewUpload()
	return garblingUpload{upload}, err
}

func (u garblingUpload) Write(data []byte) (int, error) { return u.Upload.Write(bytes.ToUpper(data)) }

func TestACopyIsReadBack(t *testing.T) {
	t.Parallel()
	_, err := archive.Copy(t.Context(), copyStore(t, "t/p0/0", "abc"), garblingStore{copyStore(t)}, nil)
	if err == nil || !strings.Contains(err.Error(), "t/p0/0: the copy differs") {
		t.Errorf("a garbled copy gave %v", err)
	}
}
