package demo

import "context"

// Prune keeps the cold store of the daemon at a URL within a size.
func Prune(ctx context.Context, url, folder string, size int64) error {
	return (&simulation{url: url}).prune(ctx, folder, size)
}
