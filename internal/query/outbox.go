package query

import (
	"cmp"
	"io"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/scratch"
)

const (
	parcelSize = 256 << 10
	// A read waits so long for its caller to take a parcel, before it frees its memory to wait on.
	callerPatience = time.Second
)

var spareParcels = sync.Pool{New: func() any { return new([parcelSize]byte) }}

// outbox sends a result from a goroutine of its own, so that a read need not keep its turn while a slow caller holds it up.
// What the caller does not take in time overflows, until the read has come to a point where it can rest.
type outbox struct {
	// overdue reports whether others wait for the read's turn.
	overdue  func() bool
	parcel   []byte
	overflow *scratch.Buffer

	parcels chan []byte
	// Once done is closed, failure is why the caller could not be sent everything, or nil.
	done    chan struct{}
	failure error
}

func newOutbox(caller io.Writer, overflow *scratch.Buffer, overdue func() bool) *outbox {
	o := &outbox{overdue: overdue, parcel: newParcel(), overflow: overflow, parcels: make(chan []byte), done: make(chan struct{})}
	go func() {
		defer close(o.done)
		for parcel := range o.parcels {
			_, o.failure = caller.Write(parcel)
			if spareParcels.Put((*[parcelSize]byte)(parcel[:parcelSize])); o.failure != nil {
				return
			}
		}
	}()
	return o
}

func newParcel() []byte { return spareParcels.Get().(*[parcelSize]byte)[:0] }

func (o *outbox) overflows() bool { return o != nil && o.overflow.Size() > 0 }

func (o *outbox) Write(data []byte) (written int, err error) {
	for written < len(data) {
		if o.overflows() || len(o.parcel) == parcelSize && !o.offer() {
			rest, err := o.overflow.Write(data[written:])
			return written + rest, err
		}
		copied := copy(o.parcel[len(o.parcel):parcelSize], data[written:])
		o.parcel, written = o.parcel[:len(o.parcel)+copied], written+copied
	}
	return written, nil
}

// offer reports whether the caller took the parcel in time.
func (o *outbox) offer() bool {
	const lookEvery = 20 * time.Millisecond
	for waited := time.Duration(0); waited < callerPatience; waited += lookEvery {
		select {
		case o.parcels <- o.parcel:
			o.parcel = newParcel()
			return true
		case <-o.done:
			return false
		case <-time.After(lookEvery):
		}
		if o.overdue() {
			break
		}
	}
	return false
}

func (o *outbox) evict() error {
	if o == nil {
		return nil
	}
	return o.overflow.Evict()
}

// drain waits until the caller has taken all that was written.
func (o *outbox) drain() error {
	defer o.overflow.Close()
	for at := int64(0); ; at += parcelSize {
		select {
		case o.parcels <- o.parcel:
		case <-o.done:
			return o.failure
		}
		if o.parcel = newParcel(); at >= o.overflow.Size() {
			return nil
		}
		o.parcel = o.parcel[:min(o.overflow.Size()-at, parcelSize)]
		if _, err := o.overflow.ReadAt(o.parcel, at); err != nil {
			o.parcel = o.parcel[:0]
			return err
		}
	}
}

// close sends the rest.
func (o *outbox) close() error {
	err := o.drain()
	close(o.parcels)
	<-o.done
	return cmp.Or(err, o.failure)
}
