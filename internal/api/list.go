package api

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"net/http"
)

// list sends a JSON array of any length, a part at a time.
type list struct {
	w       http.ResponseWriter
	part    bytes.Buffer
	encoder *json.Encoder
	started bool
	failure error
}

func newList(w http.ResponseWriter) *list {
	w.Header().Set("Content-Type", "application/json")
	l := &list{w: w}
	l.encoder = json.NewEncoder(&l.part)
	l.encoder.SetEscapeHTML(false)
	l.part.WriteByte('[')
	return l
}

// add reports whether the list can take more.
func (l *list) add(item any) bool {
	const partSize = 32 << 10
	if l.started {
		l.part.WriteByte(',')
	}
	if l.started, l.failure = true, l.encoder.Encode(item); l.failure != nil {
		return false
	}
	if l.part.Truncate(l.part.Len() - len("\n")); l.part.Len() >= partSize {
		_, l.failure = l.part.WriteTo(l.w)
	}
	return l.failure == nil
}

// end closes the array. After a failure of the list's source or of its own, it breaks the connection, so that a part is not taken for the whole.
func (l *list) end(failure error) error {
	if failure != nil {
		slog.Error("a list failed partway", "error", failure)
	}
	if failure != nil || l.failure != nil {
		panic(http.ErrAbortHandler)
	}
	l.part.WriteString("]\n")
	_, _ = l.part.WriteTo(l.w) // only a caller that has left makes it fail
	return nil
}
