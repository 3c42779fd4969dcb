package archive

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/topology"
)

// Topic returns a topic as its latest files show it, for a reader that has no config.
func (a *Archive) Topic(ctx context.Context, name string) (*topology.Topic, error) {
	entries, err := a.Store.List(ctx, "", "")
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if entry.Folder && !strings.HasPrefix(entry.Name, ".") {
			names = append(names, entry.Name)
		}
	}
	if !slices.Contains(names, name) {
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
	return nil, cmp.Or(err, fmt.Errorf("the archive has no samples of %s", name))
}
