package archive_test

import (
	"context"
	"testing"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

// overtaken is a store whose answer to one question is out of date by the time that it arrives.
type overtaken struct {
	coldstore.Store
	meanwhile func()
}

func (s *overtaken) Size(ctx context.Context, name string) (int64, error) {
	size, err := s.Store.Size(ctx, name)
	if meanwhile := s.meanwhile; meanwhile != nil {
		s.meanwhile = nil
		meanwhile()
	}
	return size, err
}

func TestASlowCheckDoesNotUndoTheIDOfANewArchive(t *testing.T) {
	t.Parallel()
	store := &overtaken{Store: copyStore(t)}
	cold, err := archive.Open(archive.Options{Store: store, IndexFolder: t.TempDir(), Writes: true})
	testenv.Must(t, err)
	defer cold.Close()
	var given string
	store.meanwhile = func() {
		given, err = cold.ID(t.Context())
		testenv.Must(t, err)
	}
	testenv.Must(t, cold.Check(t.Context()))
	if known := cold.KnownID(); given == "" || known != given {
		t.Errorf("the archive was given the id %q, and is now known as %q", given, known)
	}
}
