package coldindex

import (
	"iter"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// SeriesName tells the series of a topic apart, whatever the order of its labels was at the time.
type SeriesName string

const separator = "\x00"

// NameOf returns the name of a series.
func NameOf(schema *topology.Schema, series *block.Series) SeriesName {
	parts := []string{series.Key}
	for i, label := range series.Labels {
		if label != "" {
			parts = append(parts, schema.Labels[i]+"="+label)
		}
	}
	slices.Sort(parts[1:])
	return SeriesName(strings.Join(parts, separator))
}

// Key returns the series' key.
func (n SeriesName) Key() string {
	key, _, _ := strings.Cut(string(n), separator)
	return key
}

// WithKey returns the name of the series that has these labels and another key.
func (n SeriesName) WithKey(key string) SeriesName { return SeriesName(key) + n[len(n.Key()):] }

// Label returns the value of a label, or "".
func (n SeriesName) Label(name string) string {
	_, rest, _ := strings.Cut(string(n), separator+name+"=")
	value, _, _ := strings.Cut(rest, separator)
	return value
}

// Labels returns the labels that have a value.
func (n SeriesName) Labels() map[string]string {
	labels := map[string]string{}
	for _, label := range strings.Split(string(n), separator)[1:] {
		name, value, _ := strings.Cut(label, "=")
		labels[name] = value
	}
	return labels
}

// SeriesFrom yields, in order, the partition's series whose keys start with some text. It may yield some whose files were deleted.
func (p *Partition) SeriesFrom(prefix string) iter.Seq[SeriesName] {
	return func(yield func(SeriesName) bool) {
		for name := range p.series.From(prefix) {
			if !strings.HasPrefix(name, prefix) || !yield(SeriesName(name)) {
				return
			}
		}
	}
}

// SeriesOf is SeriesFrom for one whole key.
func (p *Partition) SeriesOf(key string) iter.Seq[SeriesName] {
	return func(yield func(SeriesName) bool) {
		for name := range p.SeriesFrom(key) {
			if len(name) > len(key) && name[len(key)] != separator[0] || !yield(name) {
				return
			}
		}
	}
}

// SeriesErr returns why some series may have been left out so far.
func (p *Partition) SeriesErr() error { return p.series.Err() }
