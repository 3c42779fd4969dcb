package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAFileIsKeptOnlyIfItsSumIsListed(t *testing.T) {
	const sumOfABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	release := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"sums": {Data: []byte(sumOfABC + "  whole\n")}, "whole": {Data: []byte("abc")}, "cut": {Data: []byte("ab")},
	}))
	defer release.Close()
	for name, problem := range map[string]string{"whole": "", "cut": "does not list", "absent": "404"} {
		file := filepath.Join(t.TempDir(), name)
		err := download(t.Context(), release.URL+"/"+name, release.URL+"/sums", file)
		content, readErr := os.ReadFile(file)
		if problem == "" && (err != nil || string(content) != "abc") {
			t.Errorf("%s: got %q and %v", name, content, err)
		}
		if problem != "" && (err == nil || !strings.Contains(err.Error(), problem) || readErr == nil) {
			t.Errorf("%s: got %q and %v, want no file and an error with %q", name, content, err, problem)
		}
	}
}
