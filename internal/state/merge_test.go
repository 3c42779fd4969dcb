package state

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

func TestEachFieldHasItsNewestValueAndTheLaterArrivalWinsATie(t *testing.T) {
	schema := &topology.Schema{Key: "id"}
	for _, name := range []string{"a", "b", "c"} {
		schema.Fields = append(schema.Fields, topology.Field{Name: name, Type: topology.Int64})
	}
	testenv.Seeds(t, 300, func(t *testing.T, random *rand.Rand) {
		state, values, times := record.NewState(schema, "k"), map[string]string{}, map[string]int64{}
		for arrival := range int64(30) {
			update, at, stale := record.NewState(schema, "k"), arrival/3+random.Int64N(5), true
			for _, i := range random.Perm(3)[:1+random.IntN(3)] {
				field := &schema.Fields[i]
				update.Set(field, block.Bytes([]int64{arrival}), at)
				if at >= times[field.Name] {
					values[field.Name], times[field.Name], stale = fmt.Sprint(arrival), at, false
				}
			}
			merged := Merge(state, update)
			if (merged == nil) != stale {
				t.Fatalf("update %d: stale is %t, want %t", arrival, merged == nil, stale)
			} else if stale {
				continue
			}
			var err error // each step goes through a record, as after a restart
			state, err = record.DecodeState(merged.Record(record.Stamp{}))
			testenv.Must(t, err)
			if got, want := fmt.Sprintf("%s %v", state.Values, state.Times), fmt.Sprintf("%s %v", values, times); got != want {
				t.Fatalf("update %d: got %s, want %s", arrival, got, want)
			}
		}
	})
}

func TestARetypedFieldStartsAfresh(t *testing.T) {
	stateOf := func(fieldType topology.Type, cell []byte, at int64) *record.State {
		schema := &topology.Schema{Key: "id", Fields: []topology.Field{{Name: "mode", Type: fieldType}}}
		state := record.NewState(schema, "k")
		state.Set(&schema.Fields[0], cell, at)
		return state
	}
	merged := Merge(stateOf(topology.Bool, []byte{1}, 9), stateOf(topology.String, []byte("H"), 1))
	if merged == nil || string(merged.Values["mode"]) != `"H"` {
		t.Errorf("got %+v", merged)
	}
}
