package linefeed

import (
	"github.com/ingestd/ingestd/internal/ingest"
)

// A sender goes through its series in the same order each time, and writes each the same way.
// So the line after one of a known series is expected to start as it did the last time.

// prediction is a series that has one number a sample, with the text that its lines have before that number.
type prediction struct {
	prefix string
	series *ingest.Series
	next   *prediction
}

// addExpected takes the line that starts data if it is the expected one and is plain, and returns its length, or else 0.
func (r *reader) addExpected(data []byte) int {
	if r.last == nil || r.last.next == nil {
		return 0
	}
	expected := r.last.next
	if len(data) < len(expected.prefix) || string(data[:len(expected.prefix)]) != expected.prefix {
		return 0
	}
	length := r.parser.ParseEnd(data[len(expected.prefix):], &r.value)
	if length == 0 || len(expected.prefix)+length > r.batch.Limits().LineSize || !r.batch.AddNumber(expected.series, r.parser.Time, &r.value) {
		return 0
	}
	r.last = expected
	return len(expected.prefix) + length
}

// follow notes that a line of a series, with that head and one field, came after the last.
func (r *reader) follow(series *ingest.Series, head []byte) {
	if len(r.parser.Fields) != 1 || !series.TakesNumber(r.parser.Fields[0].Name) {
		return
	}
	own, _ := series.Note.(*prediction)
	if own == nil {
		own = &prediction{prefix: string(head) + " " + string(r.parser.Fields[0].Name) + "=", series: series}
		series.Note = own
	}
	if r.last != nil {
		r.last.next = own
	}
	r.last = own
}

// checkPredictions drops the predictions if the batch has forgotten their series.
func (r *reader) checkPredictions() {
	if r.era != r.batch.Era() {
		r.era, r.last = r.batch.Era(), nil
	}
}
