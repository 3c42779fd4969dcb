// Command download fetches one file of a release and checks it against the release's SHA-256 sums.
// The Makefile uses it because a machine that has only Go may have neither curl nor wget.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "usage: download URL SUMS_URL FILE")
		os.Exit(2)
	}
	if err := download(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// download writes the file only if its sum is among those that are listed at sumsURL.
func download(ctx context.Context, url, sumsURL, file string) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	sums, err := get(ctx, sumsURL)
	if err != nil {
		return err
	}
	content, err := get(ctx, url)
	if err != nil {
		return err
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(content))
	if !strings.Contains(string(sums), sum) {
		return fmt.Errorf("%s has the SHA-256 sum %s, which %s does not list", url, sum, sumsURL)
	}
	return os.WriteFile(file, content, 0o644)
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
