package block_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/blocktest"
)

func TestPackingKeepsEverySampleOfABlockOrOfASliceOfIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		b := blocktest.Block(random, blocktest.Schema(random), 40)
		b = b.Slice(random.IntN(b.Rows), b.Rows)
		var w pack.Writer
		b.Pack(&w)
		b.PackSamples(&w)
		r := pack.Reader(w)
		series := block.UnpackSeries(&r)
		got := block.UnpackSamples(&r, b.Schema)
		clear(w)
		if got.Series = series; !slices.Equal(blocktest.Rows(got), blocktest.Rows(b)) || len(r) > 0 {
			t.Fatalf("got %q, want %q", blocktest.Rows(got), blocktest.Rows(b))
		}
	}
}

// fill gives every field that can be reached from a value something other than its zero.
func fill(value reflect.Value, random *rand.Rand) {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), random)
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i), random)
		}
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0), random)
	case reflect.String:
		value.SetString(fmt.Sprint(random.Int()))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Float64:
		value.SetFloat(1 + random.Float64())
	default:
		value.SetInt(-1 - random.Int64())
	}
}

func TestPackingKeepsEveryFieldOfASeries(t *testing.T) {
	var series block.Series
	fill(reflect.ValueOf(&series).Elem(), rand.New(rand.NewPCG(1, 2)))
	var w pack.Writer
	series.Pack(&w)
	if got := block.UnpackSeries(new(pack.Reader(w))); !reflect.DeepEqual(got, series) {
		t.Errorf("got %+v, want %+v", got, series)
	}
}
