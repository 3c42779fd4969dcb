// Package migrate changes what a daemon is attached to: it copies one Kafka cluster to another, or
// adopts a cluster or a cold store as it is and has the ledger look for what is then missing.
package migrate

import (
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

// Adopter makes a running daemon go on with another cluster or cold store. It is safe for concurrent use.
type Adopter struct {
	Cluster       *kafka.Cluster
	Identity      *kafka.Identity
	Archive       *archive.Archive
	Ledger        *ledger.Ledger
	Spool         *spool.Spool
	Audit         *chain.Audit
	Heads         *chain.Keeper
	Subscriptions *events.Dispatcher
	Topology      func() *topology.Topology
	// ColdStore is where the cold store is, as the config names it.
	ColdStore string
	// KafkaAdopted and ArchiveAdopted let the daemon drop what it had learned from the old one.
	KafkaAdopted, ArchiveAdopted func()

	mu sync.Mutex
}

// Adoption is the outcome of adopting a cluster or an archive.
type Adoption struct {
	// Adopted is false if there was nothing to adopt.
	Adopted bool `json:"adopted"`
	// ID is that of the cluster or the archive in use from now on. An empty archive has none yet.
	ID string `json:"id"`
	// Report says in sentences what was done, and what was given up.
	Report []string `json:"report"`
}

// alarmAll durably asks for an audit of every topic.
func alarmAll(claims *ledger.Ledger) error {
	for _, book := range claims.Books() {
		book.Alarm()
	}
	return claims.SaveAll()
}
