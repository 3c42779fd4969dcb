package linefeed

import (
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// Spec is the settings of a feed of line protocol.
type Spec struct {
	socket.Options
	// Precision is the unit of the lines' times.
	Precision time.Duration
}

// Open implements ingest.FeedSpec.
func (s *Spec) Open(c ingest.FeedContext) (ingest.Feed, error) {
	settings := s.Options
	settings.StreamBytes = firstBuffer + ingest.OwnRoom
	return settings.NewFeed(c,
		func() socket.Stream { return NewStream(c.Intake, c.Name, s.Precision) },
		func() socket.Receiver { return NewDatagrams(c.Intake, c.Name, s.Precision) })
}
