package state

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/block/sequence"
)

// bookmark is what a keeper remembers across restarts, for the times that the cold store is away.
type bookmark struct {
	// Saved is the updates that the state files were last seen to account for.
	Saved sequence.Set `json:"saved,omitempty"`
	// HasFiles is set once the topic is known to have state files.
	HasFiles bool `json:"has_files,omitempty"`
	// Whole is set while the log holds the whole state. As long as Kafka has that log, the files are not needed.
	Whole *wholeLog `json:"whole,omitempty"`
	// Alarms is how many of the ledger's alarms have been followed up.
	Alarms int           `json:"alarms,omitempty"`
	Losses []lostUpdates `json:"losses,omitempty"`
}

// wholeLog is a log up to a place, and the updates whose effect it had there.
type wholeLog struct {
	logEnd
	Applied sequence.Set            `json:"applied,omitempty"`
	Former  map[string]sequence.Set `json:"former,omitempty"`
}

// bookmarkFile is safe for concurrent use.
type bookmarkFile struct {
	folder jsonfile.Folder
	name   string
	mu     sync.Mutex
	value  *bookmark
}

// get returns the bookmark. The caller must not change what it refers to.
func (f *bookmarkFile) get() (bookmark, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.getLocked()
}

func (f *bookmarkFile) getLocked() (bookmark, error) {
	if f.value == nil {
		var loaded bookmark
		if err := f.folder.Load(f.name, &loaded); err != nil {
			return bookmark{}, err
		}
		f.value = &loaded
	}
	return *f.value, nil
}

// update durably changes the bookmark.
func (f *bookmarkFile) update(change func(*bookmark)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	next, err := f.getLocked()
	if err != nil {
		return err
	}
	change(&next)
	if reflect.DeepEqual(&next, f.value) {
		return nil
	}
	if err := f.folder.Save(f.name, next); err != nil {
		return err
	}
	f.value = &next
	return nil
}

// tableStage is what the bookmark is written again for. Mere updates are not, since the ledger has their claims.
type tableStage struct {
	saved        *savedState
	logs, former int
	whole        bool
}

// bookmarkTable brings the bookmark up to date, and returns the saved state that it then covers.
func (k *Keeper) bookmarkTable(withUpdates bool) (*savedState, error) {
	k.upkeep.Lock()
	defer k.upkeep.Unlock()
	var stage tableStage
	var whole *wholeLog
	var found []lostUpdates
	due, losses := false, k.losses()
	remembered, err := k.bookmark.get()
	k.inspect(func(t *table) {
		stage = tableStage{saved: t.restoredFrom, logs: t.logs, whole: t.wholeInLog()}
		for _, changes := range t.formerChanges {
			stage.former += changes
		}
		due = t.complete && !k.isShots() && (withUpdates || stage != k.bookmarked)
		if due && stage.whole {
			whole = &wholeLog{t.end(), t.applied.Clone(), cloneFormer(t.former)}
		}
		if !t.complete {
			stage.saved = nil
		}
		found = slices.DeleteFunc(slices.Clone(remembered.Losses), func(lost lostUpdates) bool { return !t.inLog(lost.Source, lost.Partition, lost.Numbers) })
	})
	saved := cmp.Or(stage.saved, &savedState{})
	if err != nil || !due {
		return saved, err
	}
	err = k.bookmark.update(func(b *bookmark) {
		b.Whole, b.Losses = whole, withoutLosses(slices.Concat(b.Losses, withoutLosses(losses, b.Losses)), found)
		if stage.saved != nil && saved.damage == nil {
			b.HasFiles, b.Saved = saved.exists(), saved.applied
		}
	})
	if err == nil {
		k.bookmarked = stage
	}
	return saved, err
}
