package item

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
)

// Board has the status of each item of a feed that has one server. It is safe for concurrent use.
type Board struct {
	mu       sync.Mutex
	statuses []ingest.ItemStatus
	heard    []time.Time
}

// NewBoard returns a board of items that are not connected.
func NewBoard(names []string) *Board {
	b := &Board{heard: make([]time.Time, len(names))}
	for _, name := range names {
		b.statuses = append(b.statuses, ingest.ItemStatus{Name: name})
	}
	return b
}

// Change applies news to the status of the item at some place. Heard is when a value came with it, or zero.
func (b *Board) Change(at int, heard time.Time, apply func(*ingest.ItemStatus)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if apply(&b.statuses[at]); !heard.IsZero() {
		b.heard[at] = heard
	}
}

// disconnect marks every item as not connected.
func (b *Board) disconnect() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.statuses {
		b.statuses[i].Connected, b.statuses[i].Problem = false, ""
	}
}

// Items implements ingest.Itemized.
func (b *Board) Items() []ingest.ItemStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	statuses := make([]ingest.ItemStatus, len(b.statuses))
	for i, heard := range b.heard {
		if statuses[i] = b.statuses[i]; !heard.IsZero() {
			statuses[i].Age = new(time.Since(heard).Seconds())
		}
	}
	return statuses
}

// Problem names the first few items that have one, or returns nil.
func (b *Board) Problem() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var troubles []string
	for i := range b.statuses {
		if status := &b.statuses[i]; status.Problem != "" {
			troubles = append(troubles, status.Name+" "+status.Problem)
		}
	}
	return Summary(troubles)
}

// withoutPorts words a network's error the same way on each connection, so that a lasting problem is logged once.
func withoutPorts(err error) error {
	if failure, ofNetwork := errors.AsType[*net.OpError](err); ofNetwork {
		return failure.Err
	} else if errors.Is(err, io.EOF) {
		return errors.New("it hung up")
	}
	return err
}

// Summary joins the first few of some troubles, or returns nil if there are none.
func Summary(troubles []string) error {
	const mostNamed = 5
	if len(troubles) == 0 {
		return nil
	} else if more := len(troubles) - mostNamed; more > 0 {
		troubles = append(troubles[:mostNamed], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%s", strings.Join(troubles, "; "))
}
