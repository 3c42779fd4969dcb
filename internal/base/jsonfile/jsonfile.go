// Package jsonfile keeps small facts in the data directory, a JSON file each.
package jsonfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/formatversion"
)

const version = 1

// Folder is where the files are.
type Folder string

type file struct {
	Version int             `json:"version"`
	Value   json.RawMessage `json:"value"`
}

func (f Folder) path(name string) string {
	return filepath.Join(string(f), url.PathEscape(name)+".json")
}

// Load fills value from the named bookmark, and leaves it alone if there is none.
func (f Folder) Load(name string, value any) error {
	data, err := disk.ReadFile(disk.OS, f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var saved file
	err = json.Unmarshal(data, &saved)
	if saved.Version > version {
		return formatversion.Newer(f.path(name), saved.Version, version)
	}
	if err == nil {
		err = json.Unmarshal(saved.Value, value)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged; remove it to go on without it: %w", f.path(name), err)
	}
	return nil
}

// Save durably replaces the named bookmark.
func (f Folder) Save(name string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	data, err := json.Marshal(file{version, encoded})
	if err := errors.Join(err, disk.MakeFolder(disk.OS, string(f))); err != nil {
		return err
	}
	return disk.WriteFile(disk.OS, f.path(name), data)
}

// Remove durably deletes the named bookmark.
func (f Folder) Remove(name string) error {
	return errors.Join(disk.OS.Remove(f.path(name)), disk.OS.SyncFolder(string(f)))
}

// Names returns the name of every file that has been saved.
func (f Folder) Names() (names []string, err error) {
	entries, err := disk.OS.List(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if escaped, isJSON := strings.CutSuffix(entry.Name, ".json"); isJSON {
			if name, err := url.PathUnescape(escaped); err == nil {
				names = append(names, name)
			}
		}
	}
	return names, err
}
