package jsonfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestAnyNameStaysInsideTheFolderAndComesBack(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), "not", "yet"))
	value := -1
	if names, err := folder.Names(); len(names) > 0 || err != nil || folder.Load("absent", &value) != nil || value != -1 {
		t.Errorf("a folder that does not exist has %q and the value %d: %v", names, value, err)
	}
	names := []string{"../up", "100%", "a/b", "tiered.m"}
	for i, name := range names {
		testenv.Must(t, errors.Join(folder.Save(name, 99), folder.Save(name, i), folder.Load(name, &value)))
		if value != i {
			t.Errorf("%s came back as %d", name, value)
		}
	}
	testenv.Must(t, os.WriteFile(folder.path("half")+".tmp", nil, 0o600))
	if got, err := folder.Names(); !slices.Equal(got, names) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestADamagedOrNewerFileIsNamed(t *testing.T) {
	folder := Folder(t.TempDir())
	for content, problem := range map[string]string{
		"":                           "is damaged",
		`{"version":1,"value":"no"}`: "is damaged",
		`{"version":2,"value":5}`:    "has format version 2, and this ingestd reads up to 1",
	} {
		testenv.Must(t, os.WriteFile(folder.path("a"), []byte(content), 0o600))
		err := folder.Load("a", new(int))
		if err == nil || !strings.Contains(err.Error(), "a.json "+problem) || errors.Is(err, formatversion.ErrNewer) == (problem == "is damaged") {
			t.Errorf("%q gave %v", content, err)
		}
	}
}
