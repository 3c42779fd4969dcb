package demo

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const largestArchive = 96 << 20

// prune deletes the oldest cold files until the rest fit a size. The last of each folder stays, since tiering goes on from it.
func prune(folder string, size int64) error {
	type file struct {
		path string
		fs.FileInfo
	}
	const blockSize = 4096
	paths, err := filepath.Glob(filepath.Join(folder, "*", "p*", "*.parquet"))
	if err != nil {
		return err
	}
	var spare []file
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if size -= info.Size() + blockSize; i+1 < len(paths) && filepath.Dir(paths[i+1]) == filepath.Dir(path) {
			spare = append(spare, file{path, info})
		}
	}
	slices.SortStableFunc(spare, func(a, b file) int { return a.ModTime().Compare(b.ModTime()) })
	for ; size < 0 && len(spare) > 0; spare = spare[1:] {
		if err := os.Remove(spare[0].path); err != nil {
			return err
		}
		size += spare[0].Size() + blockSize
	}
	return nil
}
