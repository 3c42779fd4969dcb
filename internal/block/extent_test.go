package block_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

func extentOf(series block.Series, first, last int64) (extent block.Extent) {
	extent.Add(countsOfAProbe, &series, first, last)
	return extent
}

func TestAnExtentKnowsHowItsSamplesJoinAShot(t *testing.T) {
	keyedByShot := &topology.Schema{Key: topology.ShotColumn}
	for name, c := range map[string]struct {
		schema *topology.Schema
		series block.Series
		shots  []string
		byTime bool
	}{
		"no shot":                 {countsOfAProbe, block.Series{Key: "p"}, nil, true},
		"a named shot":            {countsOfAProbe, block.Series{Key: "p", Shot: "7"}, []string{"7"}, false},
		"an inferred shot":        {countsOfAProbe, block.Series{Key: "p", Shot: "7", ShotInferred: true}, nil, true},
		"a shot as its key":       {keyedByShot, block.Series{Key: "7"}, []string{"7"}, false},
		"an inferred shot as key": {keyedByShot, block.Series{Key: "7", ShotInferred: true}, []string{"7"}, true},
	} {
		var extent block.Extent
		extent.Add(c.schema, &c.series, 10, 20)
		if !slices.Equal(extent.Shots.List, c.shots) || extent.ByTime != c.byTime || extent.Times != block.SpanOf(10, 20) || !extent.Keys.Has(c.series.Key) {
			t.Errorf("%s: got %+v", name, extent)
		}
	}
}

func TestABurstsExtentIsCountedFromItsTrigger(t *testing.T) {
	series := block.Series{Key: "p", Feed: "adc", Trigger: 1000, Burst: &block.Burst{Arrival: 5000, Anchor: 5100}}
	extent := extentOf(series, 900, 950).Union(extentOf(series, 1000, 1200))
	if len(extent.Bursts) != 1 || extent.Bursts[0].Rows != block.SpanOf(-100, 200) || extent.Times.Set || extent.Overall() != block.SpanOf(5000, 5300) {
		t.Errorf("two parts of one burst gave %+v", extent)
	}
	series.Feed = "another"
	if both := extent.Union(extentOf(series, 0, 1)); len(both.Bursts) != 2 {
		t.Errorf("the bursts of two feeds gave %+v", both)
	}
	released := extentOf(block.Series{Key: "p", Shot: "7", Trigger: 1000}, 900, 950)
	if released.Bursts[0].Shot != "7" || released.Overall() != block.SpanOf(900, 950) {
		t.Errorf("a burst of format version 1 gave %+v", released)
	}
}

// An extent that covered less than its samples would let a read pass that lacks some.
func TestAUnionCoversBothExtentsHoweverManyThereAre(t *testing.T) {
	var all block.Extent
	for i := range int64(1100) {
		name := fmt.Sprint(i)
		before, keys := all, slices.Clone(all.Keys.List)
		all = all.Union(extentOf(block.Series{Key: name, Shot: name}, -i, i))
		all = all.Union(extentOf(block.Series{Key: name, Burst: &block.Burst{Arrival: i}}, 0, 0))
		for _, name := range []string{"0", name} {
			if !all.Keys.Has(name) || !all.Shots.Any(func(shot string) bool { return shot == name }) {
				t.Fatalf("after %d unions, %s is not covered", i, name)
			}
		}
		if span := block.SpanOf(-i, i); all.Overall().Within(span) != span || !slices.Equal(before.Keys.List, keys) {
			t.Fatalf("after %d unions, the times are %+v", i, all.Overall())
		}
		if i < 30 && (all.Keys.Has("other") || all.ByTime) || len(all.Keys.List) > 32 || len(all.Bursts) > 1000 {
			t.Fatalf("after %d unions, the extent is too wide or too large: %+v", i, all.Keys)
		}
	}
	if all.Times != block.SpanOf(math.MinInt64, math.MaxInt64) || !all.ByTime {
		t.Errorf("an extent that has dropped its bursts covers only %+v", all.Times)
	}
}

func TestAnExtentCoversABlockWhoseTimesAreOutOfOrder(t *testing.T) {
	var extent block.Extent
	extent.AddBlock(&block.Block{Schema: countsOfAProbe, Series: block.Series{Key: "p"}, Rows: 3, Times: []int64{5, 9, -2}})
	if want := extentOf(block.Series{Key: "p"}, -2, 9); !reflect.DeepEqual(extent, want) {
		t.Errorf("got %+v", extent)
	}
}

func TestSpansIncludeTheirEndsAndTheZeroSpanIsEmpty(t *testing.T) {
	span := block.SpanOf(-5, 5)
	if span.Within(block.SpanOf(5, 9)) != block.SpanOf(5, 5) || span.Within(block.SpanOf(6, 9)).Set || span.Within(block.Span{}).Set {
		t.Error("spans share exactly the times that are in both")
	}
	later := span.Moved(10)
	later.Cover(block.Span{})
	if later != block.SpanOf(5, 15) {
		t.Errorf("covering an empty span gave %+v", later)
	}
}
