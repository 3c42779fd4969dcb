package tiering

import (
	"testing"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

func TestAMachineWithNoTopicsLeftMovesNoBookmark(t *testing.T) {
	bookmarks := jsonfile.Folder(t.TempDir())
	tierer := New(Options{Topology: topology.New, Bookmarks: bookmarks, Timeline: new(shot.Registry).Timeline})
	testenv.Must(t, tierer.tellOfShots("removed"))
	var told int64
	testenv.Must(t, bookmarks.Load(toldBookmark("removed"), &told))
	if told != tierer.started.UnixNano() {
		t.Errorf("the bookmark is %d, and the tierer started at %d", told, tierer.started.UnixNano())
	}
}
