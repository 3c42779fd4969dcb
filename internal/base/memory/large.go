package memory

import (
	"runtime/debug"
	"runtime/metrics"
	"slices"
)

// Expect comes before an allocation that may be large. Go collects garbage beside the program and holds no
// allocation up, so a few of this size in a row would take the daemon past its limit.
func Expect(bytes int) {
	const large = 16 << 20
	if bytes < large {
		return
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/gc/gomemlimit:bytes"}}
	metrics.Read(samples)
	if resident := samples[0].Value.Uint64() - samples[1].Value.Uint64(); resident+uint64(bytes) > samples[2].Value.Uint64() {
		debug.FreeOSMemory()
	}
}

// Grow is slices.Grow for a buffer that may have to take a large sample.
func Grow(buffer []byte, more int) []byte {
	if len(buffer)+more > cap(buffer) {
		Expect(len(buffer) + more)
	}
	return slices.Grow(buffer, more)
}
