package query

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/topology"
)

// FilesBefore works out what retiring a topic's files would delete: those whose samples all lie before a time, both as they
// were recorded and as they are corrected.
func (e *Engine) FilesBefore(ctx context.Context, topic *topology.Topic, before int64) (*correction.Retirement, error) {
	r := e.newResult(ctx, Query{Topic: topic, Window: correction.Window{From: &before}}, &learned{relist: true})
	defer r.Close()
	if err := r.resolve(ctx); err != nil {
		return nil, err
	} else if len(r.suspects.lacks) > 0 { // of shots or of corrections, either of which can move samples in time
		return nil, errors.New(r.suspects.lacks[0].Text)
	}
	for _, each := range topic.WithFormer() {
		if r.parts = append(r.parts, r.openPart(ctx, each)); r.parts[len(r.parts)-1].snapshot.Away != nil {
			return nil, r.parts[len(r.parts)-1].snapshot.Away
		}
	}
	r.placeBursts(r.parts)
	r.traceOrigins()
	aged, shots := &correction.Retirement{Before: before, Files: sequence.Set{}}, map[string]bool{}
	for _, p := range r.parts {
		for i := range p.snapshot.Partitions {
			if err := r.addAged(&p.snapshot.Partitions[i], aged, shots); err != nil {
				return nil, err
			}
		}
	}
	aged.Extent.Shots.List = slices.Sorted(maps.Keys(shots))
	return aged, nil
}

func (r *Result) addAged(partition *coldindex.Partition, aged *correction.Retirement, shots map[string]bool) error {
	for entry := range partition.Touching(coldindex.Anything) {
		empty := !entry.Extent.Overall().Set
		if r.touches(&entry.Extent) || empty && entry == partition.Last() {
			continue
		}
		schema, err := entry.Schema()
		if err != nil {
			return err
		}
		for runs, err := range entry.Runs(r.ctx, r.engine.Archive.Store, func(*coldindex.Section) bool { return true }, false) {
			if err != nil {
				return err
			}
			for _, run := range runs {
				found, _ := r.locate(schema, run.Series, run.First, run.Last)
				aged.Samples += int64(run.Rows)
				aged.Extent.Keys.Add(found.Series.Key)
				aged.Extent.Times.Cover(found.Span)
				if aged.Extent.ByTime = aged.Extent.ByTime || !found.Named; found.Series.Shot != "" && (found.Named || schema.ShotKeyed()) {
					shots[found.Series.Shot] = true
				}
			}
		}
		aged.Files.Add(entry.Folder(), sequence.Range{From: uint64(entry.Number), To: uint64(entry.Number) + 1})
		aged.Bytes += entry.Size
	}
	return context.Cause(r.ctx)
}
