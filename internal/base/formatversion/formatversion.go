// Package formatversion refuses what a later version of ingestd stored.
package formatversion

import (
	"errors"
	"fmt"
)

// ErrNewer tells data of a later format from damaged data, which may be set aside.
var ErrNewer = errors.New("run a newer ingestd")

// Newer is the error for a subject whose format version is above the known one.
func Newer(subject string, found, known int) error {
	return fmt.Errorf("%s has format version %d, and this ingestd reads up to %d: %w", subject, found, known, ErrNewer)
}
