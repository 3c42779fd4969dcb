package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/topology"
)

// A setter reads one setting.
type setter func(*node)

// settings gives the keys that a mapping may have.
type settings map[string]setter

// later accepts a key whose value is read afterwards, because it depends on other settings.
func later(*node) {}

// read gives each of a mapping's values to its setter, and fails the keys that have none or are missing.
// It reports whether all is well.
func (n *node) read(known settings, required ...string) bool {
	misspelt, before := false, len(n.document.problems)
	for key := range known {
		if n.document.asked != nil {
			n.document.asked(n.path, key)
		}
	}
	for _, entry := range n.entries() {
		if set := known[entry.name]; set != nil {
			set(entry)
			continue
		}
		misspelt = true
		at := *n
		at.line = entry.line
		if name, _, glued := strings.Cut(entry.name, ":"); glued { // what follows may be a secret
			at.fail("put a space after %q", name+":")
			continue
		}
		at.fail("unknown key %q%s", entry.name, suggest.Hint(entry.name, slices.Sorted(maps.Keys(known))))
	}
	for _, name := range required {
		if n.child(name) == nil && !misspelt && (n.kind == mapping || n.kind == nothing) {
			n.fail("%s is missing", name)
		}
	}
	return len(n.document.problems) == before
}

func section(known settings) setter {
	return func(n *node) { n.read(known) }
}

// bitPattern reads a whole number that is usually written as 0x1f.
func bitPattern(into *uint64, bits int) setter {
	return parsed(into, func(text string) (uint64, error) {
		value, err := strconv.ParseUint(text, 0, bits)
		if err != nil {
			return 0, fmt.Errorf("%q is not a number of at most %d bits, such as 0x1f", text, bits)
		}
		return value, nil
	})
}

// parsed returns a setter for a scalar that parse understands.
func parsed[T any](into *T, parse func(string) (T, error)) setter {
	return func(n *node) {
		if !n.is(scalar) {
			return
		}
		if value, err := parse(n.text); n.check(err) {
			*into = value
		}
	}
}

func checked(into *string, validate func(string) error) setter {
	return parsed(into, func(text string) (string, error) { return text, validate(text) })
}

func each[T any](into *[]T, item func(*T) setter) setter {
	return func(n *node) {
		*into = make([]T, len(n.items()))
		for i, child := range n.items() {
			item(&(*into)[i])(child)
		}
	}
}

func text(into *string) setter {
	return checked(into, func(text string) error {
		if text == "" || len(text) > topology.MaxTextBytes {
			return fmt.Errorf("expected text of 1 to %d bytes", topology.MaxTextBytes)
		}
		return nil
	})
}

func oneOf(into *string, names ...string) setter {
	return checked(into, func(text string) error {
		if !slices.Contains(names, text) {
			return fmt.Errorf("unknown value %q%s", text, suggest.Hint(text, names))
		}
		return nil
	})
}

func truth(into *bool) setter {
	return parsed(into, func(text string) (bool, error) {
		value, err := strconv.ParseBool(text)
		if err != nil {
			return false, fmt.Errorf("%q is neither true nor false", text)
		}
		return value, nil
	})
}

func integer(into *int, least, most int) setter {
	return parsed(into, func(text string) (int, error) {
		value, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
		if err != nil || value < least || value > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
		}
		return value, nil
	})
}

func number(into *float64, least, most float64) setter {
	return parsed(into, func(text string) (float64, error) {
		value, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
		switch {
		case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
			return 0, fmt.Errorf("%q is not a number such as 0.25 or 1e6", text)
		case value < least || value > most:
			return 0, fmt.Errorf("%s is not between %g and %g", text, least, most)
		}
		return value, nil
	})
}

func duration(into *time.Duration, least time.Duration) setter {
	const longest = 100 * 365 * 24 * time.Hour / 6 // so that six times as much is still a duration
	return parsed(into, func(text string) (time.Duration, error) {
		spelled := strings.ReplaceAll(text, " ", "")
		value, err := time.ParseDuration(spelled)
		if days, ok := strings.CutSuffix(spelled, "d"); ok {
			value, err = time.ParseDuration(days + "h")
			value = 24 * min(value, longest)
		}
		switch {
		case err != nil:
			return 0, fmt.Errorf("%q is not a duration such as 100ms, 4h or 30d", text)
		case value < least || value > longest:
			return 0, fmt.Errorf("%s is not between %s and %s", text, topology.FormatDuration(least), topology.FormatDuration(longest))
		}
		return value, nil
	})
}

func size[T ~int | ~int64](into *T, least, most uint64) setter {
	return parsed(into, func(text string) (T, error) {
		value, err := humanize.ParseBytes(text)
		switch {
		case err != nil || strings.Contains(text, ","): // which would be dropped, making 15 of 1,5
			return 0, fmt.Errorf("%q is not a size such as 128MiB or 1.5GiB", text)
		case value < least || value > most:
			return 0, fmt.Errorf("%s is not between %s and %s", text, humanize.IBytes(least), humanize.IBytes(most))
		}
		return T(value), nil
	})
}

// path resolves a relative path against the config's folder.
func path(into *string) setter {
	return func(n *node) {
		text(into)(n)
		if strings.HasPrefix(*into, "~") {
			n.fail("~ is not expanded here: write ${HOME}")
		}
		*into = n.document.resolve(*into)
	}
}

func (d *document) resolve(name string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(d.file), name)
	}
	if absolute, err := filepath.Abs(name); err == nil {
		return absolute
	}
	return name
}

func validateAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("%q is not HOST:PORT", address)
	}
	return nil
}

func address(into *string) setter { return checked(into, validateAddress) }

// parseHTTPURL does not quote the text, which may hold a password.
func parseHTTPURL(text string) (*url.URL, error) {
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https") {
		return parsed, nil
	}
	return nil, errors.New("expected http://HOST:PORT or https://HOST:PORT, and perhaps a path")
}
