package model

import (
	"slices"
	"time"
)

// kind is one of the day's topics.
type kind int

const (
	coils  kind = iota // measurements, posted as lines
	plug               // a state with its history
	counts             // a digitizer's bursts
)

var kinds = []kind{coils, plug, counts}

// sample is one that was acknowledged. No two have the same value.
type sample struct {
	key         string
	time, value int64
}

// batch is the samples of one request or one burst.
type batch struct {
	kind    kind
	samples []sample
	// shot is set for a burst.
	shot *shot
	// flushes is how many came before it. The batches between two flushes may share a file or a gap.
	flushes int
	// body and receipt are those of a request that may be repeated.
	body, receipt string

	inSpool, inKafka, inBrokerBackup bool
	// inSavedState is set once a flush has saved the state after an update, and stateGivenUp if it was in doubt when the gaps were accepted.
	inSavedState, stateGivenUp bool
	// givenUp has the values that were nowhere when the gaps were accepted.
	givenUp map[int64]bool
}

// shot is one as it truly happened.
type shot struct {
	id                  string
	start, trigger, end int64
	// unannounced has the names of the moments that the daemon has not been told yet.
	unannounced []string
}

// ledger is what was acknowledged, which the model keeps apart from the daemon's own.
type ledger struct {
	batches   []*batch
	shots     []*shot
	flushes   int
	lastValue int64
	lastTime  int64
	began     int64
}

// now returns the time, and never the same one twice.
func (l *ledger) now() int64 {
	l.lastTime = max(l.lastTime+1, time.Now().UnixNano())
	if l.began == 0 {
		l.began = l.lastTime
	}
	return l.lastTime
}

func (l *ledger) nextValue() int64 {
	l.lastValue++
	return l.lastValue
}

func (l *ledger) add(b *batch) {
	b.flushes, b.inSpool, b.givenUp = l.flushes, true, map[int64]bool{}
	l.batches = append(l.batches, b)
}

func (l *ledger) of(k kind) []*batch {
	return slices.DeleteFunc(slices.Clone(l.batches), func(b *batch) bool { return b.kind != k })
}

func (l *ledger) announced() []*shot {
	return slices.DeleteFunc(slices.Clone(l.shots), func(s *shot) bool { return len(s.unannounced) > 0 })
}

func (l *ledger) inKafkaOrSpool() (samples int) {
	for _, b := range l.batches {
		if b.inKafka || b.inSpool {
			samples += len(b.samples)
		}
	}
	return samples
}

// stateAtRisk returns the updates that the current state may have lost, even if their history is in Parquet.
func (l *ledger) stateAtRisk() []*batch {
	return slices.DeleteFunc(l.of(plug), func(b *batch) bool { return b.inKafka || b.inSpool || b.inSavedState || b.stateGivenUp })
}
