package shot

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

func TestShotsAddUpInAnyOrderAndAreRecalled(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "0 A start; 1 A trigger; 5 B start; 6 B start=4; 7 A trigger=2; 8 B end"))
	const want = "A:0,2,4 B:4,-,8"
	first := &Registry{Bookmarks: jsonfile.Folder(t.TempDir())}
	for _, heard := range slices.Backward(d.heard) {
		testenv.Must(t, first.Learn("m", []Shot{heard}))
	}
	second := &Registry{Bookmarks: first.Bookmarks}
	testenv.Must(t, second.Recall("m"))
	if learned, recalled := listed(first.Timeline("m")), listed(second.Timeline("m")); learned != want || recalled != want {
		t.Errorf("it learned %s and recalled %s, want %s", learned, recalled, want)
	}
	if other := listed(second.Timeline("other")); other != "" {
		t.Errorf("another machine has %s", other)
	}
}

func TestAnAnnouncementNeedsAnIDAndAMoment(t *testing.T) {
	t.Parallel()
	now := Announcement{Start: new(epoch)}
	for id, news := range map[string]Announcement{"": now, "\xff": now, strings.Repeat("x", topology.MaxTextBytes+1): now, "7": {Amend: true}} {
		if err := new(Registry).Announce(t.Context(), nil, id, news); !errors.Is(err, ErrInvalid) {
			t.Errorf("%.10q: got %v", id, err)
		}
	}
}

func TestABlockIsSplitAtTheEdgesOfShots(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "2 A start; 4 A end; 5 B start; 7 C start"))
	even := &block.Block{Schema: &topology.Schema{}, Rows: 9, StartNS: epoch, RateHz: 1}
	spelled := *even
	spelled.SpellTimes()
	for _, b := range []*block.Block{even, &spelled} {
		var got string
		testenv.Must(t, d.timeline().Split(block.Chunk{Block: b}, func(shot string, part block.Chunk) error {
			got += fmt.Sprintf("%s@%s+%d ", shot, second(part.Time(0)), part.Rows)
			return nil
		}))
		if want := "@0+2 A@2+2 @4+1 B@5+2 C@7+2 "; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAShotIsOverOnceItsEndHasPassedAndIsAnnounced(t *testing.T) {
	t.Parallel()
	var d day
	testenv.Must(t, d.play(t, "0 A start; 9 A end=4; 10 B start end=20"))
	for now, want := range map[string]int64{"5": 0, "15": seconds(t, "9"), "25": seconds(t, "20")} {
		if got := d.timeline().LastEnd(seconds(t, now)); got != want {
			t.Errorf("at %s the last end is %d, want %d", now, got, want)
		}
	}
	if timeline := d.timeline(); !timeline.Opens(seconds(t, "5"), seconds(t, "10")) || timeline.Opens(seconds(t, "5"), seconds(t, "9")) {
		t.Error("shot B does not open at its start")
	}
}
