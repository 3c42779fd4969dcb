package loss

import (
	"fmt"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Recover claims what each log of a spool gained since the ledger was last saved. Nothing may write to the spool yet.
func Recover(claims *ledger.Ledger, logs *spool.Spool) error {
	for _, log := range logs.Logs() {
		describe := record.DescribeEntry
		if _, letters := topology.DeadLetterParent(log.Topic()); letters {
			describe = deadletter.DescribeEntry
		}
		if err := claims.Recover(log, describe); err != nil {
			return fmt.Errorf("bring the ledger of %s up to date with the spool: %w", log.Topic(), err)
		}
	}
	return nil
}
