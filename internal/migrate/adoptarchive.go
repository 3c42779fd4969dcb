package migrate

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

// AdoptArchive makes the cold store the archive in use, whatever it holds.
func (a *Adopter) AdoptArchive(ctx context.Context, by string) (*Adoption, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fault := a.archiveFault(ctx)
	if fault != nil {
		if err := a.Archive.Adopt(ctx, a.reclaim); err != nil {
			return nil, fmt.Errorf("the store was not adopted: %w", err)
		}
		slog.Warn("adopted the cold store as it is", "cold", a.ColdStore, "by", by, "fault", fault)
		a.ArchiveAdopted()
		if err := a.Heads.Forget(ctx, a.Topology()); err != nil {
			return nil, err
		}
	}
	id, err := coldstore.ReadID(ctx, a.Archive.Store)
	if fault == nil {
		return &Adoption{ID: id, Report: []string{"The cold store is the archive in use, so there is nothing to adopt."}}, err
	}
	return &Adoption{Adopted: true, ID: id, Report: []string{
		fmt.Sprintf("The daemon now uses %s as it is, and tiers to it all that Kafka still holds.", a.ColdStore),
		"Samples that only the old archive holds become gaps, which `ingestd gaps` lists. Keep the old archive if you find it: `ingestd read --archive` reads it.",
	}}, err
}

// archiveFault asks for every topic, since a store can have the right files by name and others by content.
func (a *Adopter) archiveFault(ctx context.Context) error {
	for _, topic := range loss.TieredTopics(a.Topology(), a.Ledger) {
		if away := a.Archive.Snapshot(ctx, topic.Name, false).Away; away != nil {
			return away
		}
	}
	return nil
}

// reclaim durably puts the samples of the old archive's files back in the ledger, so that an audit looks for them.
func (a *Adopter) reclaim(topic string, claims []spool.Claim) error {
	entries := make([]ledger.Entry, len(claims))
	for i, claim := range claims {
		// These are a topic's history. The current state notices by itself what the new archive lacks.
		entries[i] = ledger.Entry{Claim: claim, Acknowledged: time.Now().UnixNano(), StateSaved: true}
	}
	book := a.Ledger.Book(topic)
	book.Adopt(entries)
	return book.Save()
}
