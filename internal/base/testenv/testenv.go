// Package testenv is what the Go tests and benchmarks share.
package testenv

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Shared returns the path of a file of the public data beside the checkout, and whether it is there.
func Shared(name string) (string, bool) {
	_, self, _, _ := runtime.Caller(0)
	path := filepath.Join(filepath.Dir(self), "..", "..", "..", "..", "shared", filepath.FromSlash(name))
	_, err := os.Stat(path)
	return path, err == nil
}

// ReadShared returns a file of the public data. Without it the test is skipped, or in CI fails.
func ReadShared(t testing.TB, name string) []byte {
	t.Helper()
	path, found := Shared(name)
	if !found && os.Getenv("CI") == "" {
		t.Skipf("needs the public data: ../shared/%s", name)
	}
	data, err := os.ReadFile(path)
	Must(t, err)
	return data
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Seeds runs a subtest for each seed, named so that `go test -run` replays one that fails.
func Seeds(t *testing.T, count uint64, run func(t *testing.T, random *rand.Rand)) {
	for seed := range count {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("replay it with: go test -run '%s$'", t.Name())
				}
			})
			run(t, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}
