package demo

import (
	"context"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
)

const largestArchive = 96 << 20

// prune keeps the cold store within a size. It accepts the gaps that it leaves, so that reads and status stay good.
func (s *simulation) prune(ctx context.Context, folder string, size int64) error {
	topics, err := deleteOldest(folder, size)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		why := map[string]string{"why": "the demo deletes its oldest files"}
		if err := s.call(ctx, http.MethodPost, "/v1/gaps/"+topic+"/accept", why, nil); err != nil {
			return err
		}
	}
	return nil
}

// deleteOldest deletes cold files once they outgrow a size, and returns their topics. It frees a quarter of the size, because each
// acceptance is kept for good. The last file of each folder stays, since tiering goes on from it.
func deleteOldest(folder string, size int64) (topics []string, err error) {
	type file struct {
		path, topic string
		fs.FileInfo
	}
	const blockSize = 4096
	paths, err := filepath.Glob(filepath.Join(folder, "*", "p*", "*.parquet"))
	if err != nil {
		return nil, err
	}
	var spare []file
	var used int64
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		used += info.Size() + blockSize
		if i+1 < len(paths) && filepath.Dir(paths[i+1]) == filepath.Dir(path) {
			spare = append(spare, file{path, filepath.Base(filepath.Dir(filepath.Dir(path))), info})
		}
	}
	if used <= size {
		return nil, nil
	}
	slices.SortStableFunc(spare, func(a, b file) int { return a.ModTime().Compare(b.ModTime()) })
	pruned := map[string]bool{}
	for ; used > size*3/4 && len(spare) > 0; spare = spare[1:] {
		if err := os.Remove(spare[0].path); err != nil {
			return nil, err
		}
		used -= spare[0].Size() + blockSize
		pruned[spare[0].topic] = true
	}
	return slices.Sorted(maps.Keys(pruned)), nil
}
