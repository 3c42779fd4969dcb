// Package suggest finds the valid name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Text longer than any valid name is no typo, and is slow to compare.
const longestTypo = 256

// Hint returns a phrase to append to an error about name: the nearest valid
// name if one is close, else the valid names if they are few, else nothing.
func Hint(name string, valid []string) string {
	if nearest := Nearest(name, valid); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(valid) == 0 || len(valid) > 16 {
		return ""
	}
	return "; use one of " + strings.Join(valid, ", ")
}

// Nearest returns the valid name closest to name, or "" if none resembles it.
func Nearest(name string, valid []string) string {
	if len(name) > longestTypo {
		return ""
	}
	nearest, least := "", max(2, len(name)/3)+1
	for _, candidate := range valid {
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < least {
			nearest, least = candidate, distance
		}
	}
	return nearest
}
