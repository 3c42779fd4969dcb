package migrate_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

const middleFile = "m.d.a/p0/0000000001.parquet"

// startWithThreeFiles stores the samples 0 to 299, of which middleFile has the second hundred.
func startWithThreeFiles(t *testing.T) (s site, cold string) {
	s = startSite(t, withTopics(declare("measurement", "m.d.a", "")))
	for from := 0; from < 300; from += 100 {
		s.store("m.d.a", from, from+100)
	}
	return s, s.Path("data/cold")
}

func TestADamagedFileIsNotBackedUp(t *testing.T) {
	s, cold := startWithThreeFiles(t)
	s.Stop()
	file := filepath.Join(cold, middleFile)
	sound, err := os.ReadFile(file)
	testenv.Must(t, err)
	flipped := slices.Clone(sound)
	flipped[4] ^= 0xff
	for _, damaged := range [][]byte{flipped, sound[:len(sound)/2], nil} {
		backup := t.TempDir()
		testenv.Must(t, errors.Join(os.Remove(file), os.WriteFile(file, damaged, 0o600)))
		expectFailure(t, daemontest.Command(t, "copy", "archive", cold, backup), middleFile+" cannot be read")
		testenv.Must(t, os.WriteFile(file, sound, 0o600))
		expectSuccess(t, daemontest.Command(t, "copy", "archive", cold, backup), "Copied 1 file")
		if read := daemontest.Command(t, "read", "m.d.a", "--archive", backup); len(daemontest.Column(t, read.Stdout, "value")) != 300 {
			t.Errorf("the backup gave %+v", read)
		}
	}
}

func TestABackupNamesAMissingFileUntilItsGapIsAccepted(t *testing.T) {
	s, cold := startWithThreeFiles(t)
	backup := t.TempDir()
	testenv.Must(t, os.Remove(filepath.Join(cold, middleFile)))
	for range 2 {
		expectFailure(t, daemontest.Command(t, "copy", "archive", cold, backup), "lacks the file "+middleFile)
	}
	_, err := os.Stat(filepath.Join(backup, "m.d.a/p0/0000000002.parquet"))
	testenv.Must(t, err)
	expectSuccess(t, s.Command("gaps", "accept", "m.d.a", "--why", "it was deleted"), middleFile)
	expectSuccess(t, daemontest.Command(t, "copy", "archive", cold, backup), "Copied")
}
