package modbusfeed

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/topology"
)

// The four tables of a device. The first two have bits, and the others words of 16 bits.
const (
	Coil     = "coil"
	Discrete = "discrete"
	Holding  = "holding"
	Input    = "input"
)

// Tables lists them all.
var Tables = []string{Coil, Discrete, Holding, Input}

// Register is one value of a device, which may span several words.
type Register struct {
	item.Item
	// Device is the unit id, which tells apart those behind a gateway.
	Device  int
	Table   string
	Address int
	// Format is that of a value in words. With SwapWords, those come in the other order than their bytes do.
	Format    Format
	SwapWords bool
	// Bit, unless it is -1, takes one bit of the value for true or false. Bit 0 is the lowest.
	Bit              int
	Slope, Intercept float64
	Unit             string
}

// Format is a type of number, and the order of its bytes.
type Format struct {
	Type   topology.Type
	Little bool
}

var numberTypes = []topology.Type{topology.Int16, topology.Uint16, topology.Int32, topology.Uint32, topology.Int64, topology.Uint64, topology.Float32, topology.Float64}

// ParseFormat reads a name such as float32be.
func ParseFormat(name string) (Format, error) {
	for _, each := range numberTypes {
		// Within one word, the protocol itself is big-endian.
		if order, named := strings.CutPrefix(name, each.String()); named && (order == "be" || order == "le" || order == "" && each.Size() == 2) {
			return Format{each, order == "le"}, nil
		}
	}
	return Format{}, fmt.Errorf("%.32q is no type: give one of %v, followed by be or le for the order of its bytes", name, numberTypes)
}

// HasBits reports whether its table is one of bits.
func (r *Register) HasBits() bool { return r.Table == Coil || r.Table == Discrete }

// Length is how many places of its table it takes.
func (r *Register) Length() int {
	if r.HasBits() {
		return 1
	}
	return r.Format.Type.Size() / 2
}

// value decodes the register's own words. A bit comes as a word of 0 or 1.
func (r *Register) value(words []uint16) block.Column {
	if r.HasBits() {
		return r.truth(words[0] != 0)
	}
	if words = slices.Clone(words); r.SwapWords {
		slices.Reverse(words)
	}
	data, _ := binary.Append(nil, binary.BigEndian, words) // words have a fixed size
	if !r.Format.Little {
		slices.Reverse(data)
	}
	column := item.Numbers(r.Field, r.Format.Type, data, true)
	switch {
	case r.Bit >= 0:
		return r.truth(data[r.Bit/8]>>(r.Bit%8)&1 == 1)
	case r.Slope != 1 || r.Intercept != 0:
		column = column.AsFloat64()
		column.Scale(r.Slope, r.Intercept)
	}
	return column
}

func (r *Register) truth(set bool) block.Column {
	column := block.Bool(r.Field.Name, set)
	if r.Field.Type.Numeric() {
		column.Type = topology.Uint8
	}
	return column
}

// request reads a stretch of one table, which some registers fill without a hole. A device may refuse an address that nobody asked for.
type request struct {
	device        int
	table         string
	first, length int
	// registers has their places among the feed's.
	registers []int
}

// joined returns the fewest requests that read some of the registers.
func joined(all []Register, places []int) (requests []request) {
	const mostWords, mostBits = 125, 2000
	for _, at := range slices.SortedFunc(slices.Values(places), func(a, b int) int {
		return cmp.Or(cmp.Compare(all[a].Device, all[b].Device), cmp.Compare(all[a].Table, all[b].Table), cmp.Compare(all[a].Address, all[b].Address))
	}) {
		r, most := &all[at], mostWords
		if r.HasBits() {
			most = mostBits
		}
		last, end := len(requests)-1, r.Address+r.Length()
		if last < 0 || requests[last].device != r.Device || requests[last].table != r.Table || r.Address > requests[last].first+requests[last].length || end-requests[last].first > most {
			requests, last = append(requests, request{device: r.Device, table: r.Table, first: r.Address}), last+1
		}
		into := &requests[last]
		into.length, into.registers = max(into.length, end-into.first), append(into.registers, at)
	}
	return requests
}
