package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/topology"
)

// TopicNames returns those that the store has a folder for.
func (a *Archive) TopicNames(ctx context.Context) (names []string, err error) {
	entries, err := a.Store.List(ctx, "", "")
	for _, entry := range entries {
		if entry.Folder && !strings.HasPrefix(entry.Name, ".") && !isJournal(entry.Name) {
			names = append(names, entry.Name)
		}
	}
	return names, err
}

// ErrNoSamples is the error of Topic for one that has no Parquet file.
var ErrNoSamples = errors.New("the archive has no samples")

// Topic returns a topic as its latest files show it, for a reader that has no config.
func (a *Archive) Topic(ctx context.Context, name string) (*topology.Topic, error) {
	names, err := a.TopicNames(ctx)
	if err != nil {
		return nil, err
	} else if !slices.Contains(names, name) {
		return nil, fmt.Errorf("the archive has no topic %.256q%s", name, suggest.Hint(name, names))
	}
	snapshot := a.Snapshot(ctx, name, false)
	err = snapshot.Away
	for _, partition := range snapshot.Partitions {
		for file := range partition.TouchingBackward(coldindex.Anything) {
			schema, unread := file.Schema()
			if err = cmp.Or(err, unread); unread == nil {
				return &topology.Topic{Name: name, Class: topology.Measurement, Schema: *schema, TierAfter: 1}, nil
			}
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("%w of %s", ErrNoSamples, name))
}
