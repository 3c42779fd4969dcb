package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
)

// A daemon that stops leaves in the store the claims of its untiered samples, and the number of each last file. A daemon
// that is restored from only a copy of the store then knows what the copy lacks.
const ledgersFolder, ledgersVersion = ".ledgers", 1

// MissingFile starts the source of a claim that stands for a file, whose name follows.
const MissingFile = "file-"

type leftLedger struct {
	Version int `json:"version"`
	// Entries is by topic.
	Entries map[string][]ledger.Entry `json:"entries"`
	Ends    map[string]topicEnds      `json:"ends,omitempty"`
}

// LeaveClaims writes the entries of a daemon's ledger to the store, unless it has none and the store is empty.
func (a *Archive) LeaveClaims(ctx context.Context, daemon string, claims *ledger.Ledger) error {
	const mostPerTopic = 32
	left := leftLedger{ledgersVersion, map[string][]ledger.Entry{}, a.memory.allEnds()}
	for _, book := range claims.Books() {
		if entries := book.Entries(); len(entries) > 0 {
			left.Entries[book.Topic] = ledger.Coarsen(entries, mostPerTopic)
		}
	}
	if len(left.Entries) == 0 && !a.Begun() {
		return nil
	}
	content, err := json.Marshal(left)
	if err != nil {
		return err
	}
	return a.Put(ctx, path.Join(ledgersFolder, fmt.Sprintf("%s-%020d.json", daemon, time.Now().UnixNano())), content)
}

// TakeClaims adds to a new ledger the claims that each daemon left when it last stopped, and one for each last file that is missing.
func (a *Archive) TakeClaims(ctx context.Context, claims *ledger.Ledger) error {
	ledgers, err := a.leftLedgers(ctx)
	if err != nil {
		return err
	}
	for _, left := range ledgers {
		for topic, entries := range left.Entries {
			claims.Book(topic).Adopt(entries)
		}
		for topic, ends := range left.Ends {
			missing, err := a.missingEnds(ctx, topic, ends)
			if err != nil {
				return err
			}
			claims.Book(topic).Adopt(missing)
		}
	}
	return claims.SaveAll()
}

// MissingEnds returns claims for the last files of a topic that a daemon had when it stopped, and that the store lacks.
func (a *Archive) MissingEnds(ctx context.Context, topic string) (missing []ledger.Entry, err error) {
	ledgers, err := a.leftLedgers(ctx)
	for _, left := range ledgers {
		found, failure := a.missingEnds(ctx, topic, left.Ends[topic])
		missing, err = append(missing, found...), errors.Join(err, failure)
	}
	return missing, err
}

// missingEnds names each claim's source after its file, so that no sample can account for it.
func (a *Archive) missingEnds(ctx context.Context, topic string, ends topicEnds) (missing []ledger.Entry, err error) {
	claimOf := func(file string, partition int32) spool.Claim {
		return spool.Claim{Source: MissingFile + path.Base(file), Partition: partition, Numbers: sequence.Range{To: 1}, Extent: block.Everything()}
	}
	for index, last := range ends.Partitions {
		later, err := coldfile.List(ctx, a.Store, topic, index, last.Number)
		if err != nil {
			return nil, err
		} else if len(later) == 0 {
			missing = append(missing, ledger.Entry{Claim: claimOf(last.Name, index), StateSaved: true})
		}
	}
	if ends.State == "" {
		return missing, nil
	}
	folder, name := path.Split(ends.State)
	files, err := a.Store.List(ctx, path.Clean(folder), "")
	if err == nil && !slices.ContainsFunc(files, func(file disk.Entry) bool { return file.Name >= name }) && strings.HasSuffix(name, stateSuffix) {
		missing = append(missing, ledger.Entry{Claim: claimOf(name, 0), Tiered: true})
	}
	return missing, err
}

// leftLedgers returns the latest that each daemon left.
func (a *Archive) leftLedgers(ctx context.Context) (ledgers []leftLedger, err error) {
	if err := a.Check(ctx); err != nil {
		return nil, err
	}
	files, err := a.Store.List(ctx, ledgersFolder, "")
	if err != nil {
		return nil, err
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
			return nil, err
		}
		var left leftLedger
		if err := json.Unmarshal(content, &left); left.Version > ledgersVersion {
			return nil, formatversion.Newer(name, left.Version, ledgersVersion)
		} else if err != nil {
			return nil, fmt.Errorf("%s in the cold store is damaged (%w): restore it from a copy, or remove it", name, err)
		}
		ledgers = append(ledgers, left)
	}
	return ledgers, nil
}
