package modbusfeed

import (
	"fmt"
	"testing"

	"github.com/ingestd/ingestd/internal/topology"
)

func TestOnlyNeighboursShareARequest(t *testing.T) {
	long := Format{Type: topology.Int32}
	all := []Register{{Table: Holding, Address: 2, Format: long}, {Table: Holding, Format: long}, {Table: Holding, Address: 3, Format: long}, {Table: Holding, Address: 6, Format: long},
		{Table: Holding, Address: 8, Format: long, Device: 2}, {Table: Coil}, {Table: Coil, Address: 1}}
	for address := 0; address < 130; address += 2 {
		all = append(all, Register{Table: Input, Address: address, Format: long})
	}
	var places []int
	for at := range all {
		places = append(places, at)
	}
	got := ""
	for _, each := range joined(all, places) {
		got += fmt.Sprintf("%s %d+%d, ", each.table, each.first, each.length)
	}
	if want := "coil 0+2, holding 0+5, holding 6+2, input 0+124, input 124+6, holding 8+2, "; got != want {
		t.Errorf("the requests are %s\nwant %s", got, want)
	}
}
