package loss

import (
	"fmt"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Recover claims what each log of a spool gained since the ledger was last saved. Nothing may write to the spool yet.
// LastPublished returns the last record that Kafka confirmed in each partition, for a log whose samples are claimed.
func Recover(claims *ledger.Ledger, logs *spool.Spool, bookmarks jsonfile.Folder, lastPublished func(*spool.Log) map[int32]record.Place) error {
	const bookmark = "ledger-begun"
	begun := false
	if err := bookmarks.Load(bookmark, &begun); err != nil {
		return err
	}
	for _, log := range logs.Logs() {
		if err := claims.Recover(log, describerOf(log, begun)); err != nil {
			return fmt.Errorf("bring the ledger of %s up to date with the spool: %w", log.Topic(), err)
		}
		if !begun {
			claims.Acknowledge(log.Topic(), releasedClaims(claims.Book(log.Topic()), lastPublished(log)), log.Synced())
			claims.Book(log.Topic()).Begin(log.Synced())
		}
	}
	if begun {
		return nil
	} else if err := claims.SaveAll(); err != nil {
		return err
	}
	return bookmarks.Save(bookmark, true)
}

// releasedClaims returns claims for the samples that a spool deleted before it had a ledger, and that may still be only in
// Kafka. A source numbers its samples from 0, so its last record gives their numbers, though not their extent.
func releasedClaims(book *ledger.Book, lastPublished map[int32]record.Place) (claims []spool.Claim) {
	kept := book.Entries()
	for partition, last := range lastPublished {
		numbers := sequence.Range{To: last.Seq + 1}
		for _, entry := range kept {
			if entry.Source == last.Source && entry.Partition == partition {
				numbers.To = min(numbers.To, entry.Numbers.From)
			}
		}
		if last.Source != "" && numbers.Len() > 0 {
			claims = append(claims, spool.Claim{Source: last.Source, Partition: partition, Numbers: numbers, Extent: block.Everything()})
		}
	}
	return claims
}

func describerOf(log *spool.Log, begun bool) func(*spool.Entry, *block.Extent) bool {
	if _, letters := topology.DeadLetterParent(log.Topic()); letters {
		return deadletter.DescribeEntry
	} else if begun {
		return record.DescribeEntry
	}
	// The release without a ledger gave a stale update no record, so a claim of one would look like a loss.
	confirmed := log.Confirmed()
	return func(entry *spool.Entry, extent *block.Extent) bool {
		return (entry.Kind != spool.StateUpdate || entry.End > confirmed) && record.DescribeEntry(entry, extent)
	}
}
