package archive

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

// A daemon that stops leaves the claims of its untiered samples in the store. A daemon that is restored from only a copy of
// the store then knows what the copy lacks.
const ledgersFolder, ledgersVersion = ".ledgers", 1

type leftLedger struct {
	Version int `json:"version"`
	// Entries is by topic.
	Entries map[string][]ledger.Entry `json:"entries"`
}

// LeaveClaims writes the entries of a daemon's ledger to the store, if it has any.
func (a *Archive) LeaveClaims(ctx context.Context, daemon string, claims *ledger.Ledger) error {
	const mostPerTopic = 32
	left := leftLedger{ledgersVersion, map[string][]ledger.Entry{}}
	for _, book := range claims.Books() {
		if entries := book.Entries(); len(entries) > 0 {
			left.Entries[book.Topic] = ledger.Coarsen(entries, mostPerTopic)
		}
	}
	if len(left.Entries) == 0 {
		return nil
	}
	content, err := json.Marshal(left)
	if err != nil {
		return err
	}
	return a.Put(ctx, path.Join(ledgersFolder, fmt.Sprintf("%s-%020d.json", daemon, time.Now().UnixNano())), content)
}

// TakeClaims adds to a new ledger the claims that each daemon left when it last stopped.
func (a *Archive) TakeClaims(ctx context.Context, claims *ledger.Ledger) error {
	if err := a.Check(ctx); err != nil {
		return err
	}
	files, err := a.Store.List(ctx, ledgersFolder, "")
	if err != nil {
		return err
	}
	latest := map[string]disk.Entry{}
	for _, file := range files {
		daemon, _, _ := strings.Cut(file.Name, "-")
		latest[daemon] = file
	}
	for _, file := range latest {
		name := path.Join(ledgersFolder, file.Name)
		content, err := coldstore.Get(ctx, a.Store, name, file.Size)
		if err != nil {
			return err
		}
		var left leftLedger
		if err := json.Unmarshal(content, &left); left.Version > ledgersVersion {
			return formatversion.Newer(name, left.Version, ledgersVersion)
		} else if err != nil {
			return fmt.Errorf("%s in the cold store is damaged (%w): restore it from a copy, or remove it", name, err)
		}
		for topic, entries := range left.Entries {
			claims.Book(topic).Adopt(entries)
		}
	}
	return claims.SaveAll()
}
