package item

import (
	"context"
	"fmt"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/ingest"
)

const redialEvery = 500 * time.Millisecond

// Redial attends one connection after another until ctx ends, and reports why each failed. Peer names the other end in that report.
func (b *Board) Redial(ctx context.Context, feed ingest.FeedContext, peer string, attend func(context.Context) error) {
	for more := true; more; more = sleep.For(ctx, redialEvery) {
		if err := attend(ctx); ctx.Err() == nil {
			b.disconnect()
			feed.Health.Report("feed "+feed.Name, fmt.Errorf("%s: %w", peer, withoutPorts(err)))
		}
	}
}
