package memory

// Limit is the bytes that a daemon may have resident.
type Limit int64

// The default, and the least that a daemon can keep to.
const (
	DefaultLimit Limit = 512 << 20
	LeastLimit   Limit = 128 << 20
)

const (
	// program is what is resident beside Go's own memory, which is mostly the binary.
	program                = 40 << 20
	leastStep, largestStep = 12 << 20, 32 << 20
)

// ForGo is what Go's runtime must keep to.
func (l Limit) ForGo() int64 { return int64(l) - program }

// Capacity is what a budget shares out. The rest is room for garbage, without which Go would do little but collect it.
func (l Limit) Capacity() int64 { return l.ForGo() / 10 * 7 }

// ForFeeds is the most that the buffers of digitizers and of other feeds without connections may take together.
func (l Limit) ForFeeds() int64 { return l.Capacity() / 5 * 2 }

// samplesInLimit is how many times a sample must fit, since each stage that it passes holds it whole, and some hold it twice.
const samplesInLimit = 8

// LargestSample is the most bytes of one sample that there is room for.
func (l Limit) LargestSample() int { return int(l / samplesInLimit) }

// LeastForSample returns the least limit, in whole mebibytes, that has room for a sample of some size.
func LeastForSample(bytes int) Limit { return Limit(samplesInLimit*bytes+1<<20-1) >> 20 << 20 }

func (l Limit) step() int64 { return min(max(l.Capacity()/10, leastStep), largestStep) }

// LeastFor returns the least limit, in whole mebibytes, that has so many bytes for feeds.
func LeastFor(feeds int64) Limit {
	limit := max(LeastLimit, Limit(2*feeds)>>20<<20)
	for limit.ForFeeds() < feeds {
		limit += 1 << 20
	}
	return limit
}
