package archive

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
)

const stateSuffix = ".jsonl.zst"

func stateFolder(topic string) string { return path.Join(topic, "state") }

func stateFile(number int64) string { return fmt.Sprintf("%010d%s", number, stateSuffix) }

// StateFile is one of the numbered files that together hold a topic's current state.
type StateFile struct {
	Name   string
	Number int64
	Size   int64
}

// StateFiles returns a topic's state files from a number on, in order.
func (a *Archive) StateFiles(ctx context.Context, topic string, from int64) (files []StateFile, err error) {
	if err := a.Check(ctx); err != nil {
		return nil, err
	}
	after := ""
	if from > 0 {
		after = stateFile(from - 1)
	}
	var entries []disk.Entry
	if entries, err = a.Store.List(ctx, stateFolder(topic), after); err != nil {
		return nil, a.noteAway(ctx, err)
	}
	for _, entry := range entries {
		file := StateFile{Name: path.Join(stateFolder(topic), entry.Name), Size: entry.Size}
		if _, err := fmt.Sscanf(strings.TrimSuffix(entry.Name, stateSuffix), "%d", &file.Number); err == nil && entry.Name == stateFile(file.Number) {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil, nil
	}
	return files, a.memory.advanceState(topic, files[len(files)-1].Name)
}

// CommitState makes an upload the state file of that number, or returns ErrConflict.
func (a *Archive) CommitState(ctx context.Context, topic string, number int64, upload coldstore.Upload) error {
	if err := a.checkWritable(ctx); err != nil {
		return err
	}
	name := path.Join(stateFolder(topic), stateFile(number))
	if err := upload.Commit(ctx, name); err != nil {
		return err
	}
	return a.memory.advanceState(topic, name)
}
