package migrate_test

import (
	"log"
	"os"
	"testing"
)

// TestMain keeps the index of `read --archive` out of the user's own cache.
func TestMain(m *testing.M) {
	cache, err := os.MkdirTemp("", "cache")
	if err == nil {
		err = os.Setenv("XDG_CACHE_HOME", cache)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(cache)
	m.Run()
}
