package correct

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/topology"
)

// Retired is what a retirement deleted, or would.
type Retired struct {
	// ID is the correction that records it.
	ID      correction.ID `json:"id,omitempty"`
	Topic   string        `json:"topic"`
	Files   int           `json:"files"`
	Bytes   int64         `json:"bytes"`
	Samples int64         `json:"samples"`
	First   string        `json:"first,omitempty"`
	Last    string        `json:"last,omitempty"`
	// Names has those of the first few files.
	Names []string `json:"names"`
}

// Retire deletes the cold files of a topic that end before a time. It records that first, so that no crash makes them look lost.
func (c *Corrector) Retire(ctx context.Context, topic *topology.Topic, before int64, reason Reason) (*Retired, error) {
	if topic.Class.Permanent() {
		return nil, refuse("%s is of the class %s, whose records are kept for ever", topic.Name, topic.Class)
	} else if !topic.Fed() || !topic.Tiered() {
		return nil, refuse("only measurements and the history of states can be retired, and %s has neither", topic.Name)
	}
	reason.Why = cmp.Or(reason.Why, "no reason was given")
	made, err := c.record(ctx, topic.Machine(), reason, func() (*correction.Correction, error) {
		aged, err := c.Queries.FilesBefore(ctx, topic, before)
		if err != nil || aged.Samples == 0 {
			return nil, err
		}
		return &correction.Correction{Topic: topic.Name, Change: correction.Change{Retire: aged}}, nil
	})
	if made == nil {
		return &Retired{Topic: topic.Name, Names: []string{}}, err
	}
	for _, each := range topic.WithFormer() {
		if reason.DryRun {
			break
		} else if err := c.Queries.Archive.Remove(ctx, each.Name, made.Change.Retire.Files); err != nil {
			return nil, fmt.Errorf("the files are recorded as retired (%s), but not all were deleted, so run the command again: %w", made.ID, err)
		}
	}
	return showRetired(made), nil
}

func showRetired(made *correction.Correction) *Retired {
	const mostNamed = 100
	aged := made.Change.Retire
	shown := &Retired{
		ID: made.ID, Topic: made.Topic, Files: aged.FileCount(), Bytes: aged.Bytes, Samples: aged.Samples,
		First: block.FormatTime(aged.Extent.Times.First), Last: block.FormatTime(aged.Extent.Times.Last),
	}
	for _, folder := range slices.Sorted(maps.Keys(aged.Files)) {
		for _, numbers := range aged.Files[folder] {
			for number := numbers.From; number < numbers.To && len(shown.Names) < mostNamed; number++ {
				shown.Names = append(shown.Names, coldfile.NameIn(folder, int64(number)))
			}
		}
	}
	return shown
}
