package block

import "github.com/ingestd/ingestd/internal/topology"

// A record's Arrow stream is written and read here, since the library spends more on each
// stream than on ten thousand samples, and trusts the lengths that a stream claims.
// Tests hold both directions against the library.

// unitKey is that of a field's metadata.
const unitKey = "unit"

// From Arrow's Message.fbs.
const (
	continuation    = 0xFFFFFFFF
	metadataVersion = 4
	schemaMessage   = 1
	batchMessage    = 3
)

// Members of the Type union in Arrow's Schema.fbs.
const (
	intKind       = 2
	floatKind     = 3
	utf8Kind      = 5
	boolKind      = 6
	timestampKind = 10
	listKind      = 12
	fixedListKind = 16
)

// arrowType is a member of the union, with the number and the flag that its table has, if any.
type arrowType struct {
	kind   byte
	number int
	signed bool
}

var scalarTypes = [...]arrowType{
	topology.Int8: {intKind, 8, true}, topology.Int16: {intKind, 16, true},
	topology.Int32: {intKind, 32, true}, topology.Int64: {intKind, 64, true},
	topology.Uint8: {intKind, 8, false}, topology.Uint16: {intKind, 16, false},
	topology.Uint32: {intKind, 32, false}, topology.Uint64: {intKind, 64, false},
	topology.Float32: {floatKind, 1, false}, topology.Float64: {floatKind, 2, false},
	topology.Bool: {kind: boolKind}, topology.String: {kind: utf8Kind},
	topology.Timestamp: {timestampKind, 3, false}, // in nanoseconds
}
