package correct

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/query"
)

// Version is one version of one series in one shot.
type Version struct {
	Shot   string            `json:"shot_id"`
	Key    string            `json:"key"`
	Labels map[string]string `json:"labels"`
	// Number counts from 1. The samples that were sent with no --replace are a version with no correction and no time.
	Number     int           `json:"version"`
	Correction correction.ID `json:"correction,omitempty"`
	// Time is when it became current, and so is an as_of that reads it.
	Time    string `json:"time,omitempty"`
	By      string `json:"by,omitempty"`
	Why     string `json:"why,omitempty"`
	Samples int64  `json:"samples"`
	Current bool   `json:"current"`
	Undone  bool   `json:"undone,omitempty"`
}

// Versions lists those of the series that a query selects and that were ever replaced, series by series and oldest first.
func (c *Corrector) Versions(ctx context.Context, q query.Query) (all []Version, err error) {
	book := c.Queries.Corrections.Of(q.Topic.Machine())
	if err := cmp.Or(checkCorrectable(q.Topic), book.Refresh(ctx)); err != nil {
		return nil, err
	}
	selected, err := c.Queries.Resolve(ctx, q)
	if err != nil {
		return nil, err
	}
	slices.Sort(selected.Shots)
	var order []string
	bySeries := map[string][]Version{}
	for _, made := range book.Log.Of(c.Queries.Names(q.Topic)) {
		if made.Change.Replace == nil {
			continue
		}
		for _, series := range made.Change.Replace.Series {
			if _, inShots := slices.BinarySearch(selected.Shots, series.Shot); !inShots && len(selected.Shots) > 0 || !selected.HasSeries(series.Key, series.Labels) {
				continue
			}
			name := fmt.Sprintf("%q %q %q", series.Shot, series.Key, series.Labels)
			if bySeries[name] == nil {
				order = append(order, name)
			}
			bySeries[name] = withVersion(bySeries[name], made, &series, book.Log.UndoneBy(made.ID) != 0)
		}
	}
	for _, name := range order {
		versions := bySeries[name]
		for i := len(versions) - 1; i >= 0; i-- {
			if versions[i].Current = !versions[i].Undone; versions[i].Current {
				break
			}
		}
		all = append(all, versions...)
	}
	return all, nil
}

func withVersion(versions []Version, made *correction.Correction, series *correction.Replaced, undone bool) []Version {
	version := Version{Shot: series.Shot, Key: series.Key, Labels: map[string]string{}, Number: 1, Samples: max(series.Recorded, 0)}
	if maps.Copy(version.Labels, series.Labels); len(versions) == 0 && series.Recorded != 0 {
		versions = append(versions, version)
	}
	version.Number, version.Correction, version.Time = len(versions)+1, made.ID, block.FormatTime(made.At)
	version.By, version.Why, version.Samples, version.Undone = made.By, made.Why, series.Samples, undone
	return append(versions, version)
}
