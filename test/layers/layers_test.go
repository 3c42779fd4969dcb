// Package layers holds the rule for imports between the folders of internal/.
package layers

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

const (
	root   = "../../internal"
	prefix = "github.com/ingestd/ingestd/internal/"
)

// layers lists the folders from the top down. A folder imports only its own packages and the layers below it.
var layers = [][]string{
	{"cli"},
	{"daemon"},
	{"config", "api"},
	{"status", "migrate"},
	{"ingest", "publish", "tiering", "query", "state", "events", "gate"},
	{"archive"},
	{"correction"},
	{"shot", "deadletter"},
	{"kafka"},
	{"spool", "wire"},
	{"block"},
	{"topology"},
	{"base"},
}

func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) })
}

func topFolder(name string) string {
	folder, _, _ := strings.Cut(name, "/")
	return folder
}

func TestImportsOnlyGoDown(t *testing.T) {
	checked := 0
	testenv.Must(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(filepath.ToSlash(path), root+"/")
		found, _ := build.ImportDir(path, 0) // a folder without Go files has no imports
		// A package of test helpers may build on any layer.
		if len(found.GoFiles) == 0 || strings.HasSuffix(name, "test") {
			return nil
		}
		checked++
		own := topFolder(name)
		if layerOf(own) < 0 {
			t.Errorf("the folder %s is in no layer", own)
		}
		for _, imported := range found.Imports {
			other, internal := strings.CutPrefix(imported, prefix)
			if internal && topFolder(other) != own && layerOf(topFolder(other)) <= layerOf(own) {
				t.Errorf("%s imports %s, which is not in a layer below it", name, other)
			}
		}
		return nil
	}))
	if checked < len(layers) {
		t.Fatalf("only %d packages were found under %s", checked, root)
	}
}
