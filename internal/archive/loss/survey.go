package loss

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/corrections"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/correction"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/spool/ledger"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	surveyEvery = time.Second
	// Each of these is a count of rounds of the survey.
	checkEvery, saveEvery, exchangeEvery, snapshotEvery, relistEvery = 2, 5, 10, 30, 600
	// mostSnapshots bounds the requests to the store in one round, however many topics there are.
	mostSnapshots = 20
	// auditGrace is how long past its tier_after a claim may stay before its samples are looked for.
	auditGrace = time.Minute
)

// Survey keeps a daemon's ledger in step with the archive, and knows every loss that the two show.
type Survey struct {
	// Probe, if set, tries a write to the store, unless one has already passed.
	Probe   func(context.Context) error
	Ledger  *ledger.Ledger
	Spool   *spool.Spool
	Archive *archive.Archive
	Notes   *notes.Book
	// Corrections says which files were retired, and Excuse returns the correction that marks all of a loss as bad, or nil.
	Corrections *corrections.Books
	Excuse      func(*topology.Topic, *Loss) *correction.Correction
	Topology    func() *topology.Topology
	Timeline    func(machine string) *shot.Timeline
	// Catalogue keeps a machine's catalogue current.
	Catalogue func(ctx context.Context, machine string) error
	// OfState returns the losses of a state topic's current state.
	OfState   func(topic string) []Loss
	Bookmarks jsonfile.Folder
	Health    *health.Board
	// Reads is set for a daemon that has the archive, and Tiers for one that also writes to it.
	Reads, Tiers bool

	// Only Run uses these: the round in which each topic was last looked at and last listed, and whether the claims that
	// stopped daemons left in the store have been taken.
	looked, listed map[string]int
	claimsTaken    bool
}

// Observe marks the claims that a snapshot accounts for, and drops those that need nothing more.
func (s *Survey) Observe(snapshot *archive.Snapshot) {
	if book := s.Ledger.Book(snapshot.Topic); !book.Empty() {
		accounted := AccountedFor(snapshot.Progress())
		s.settle(book, func(entry *ledger.Entry) bool { return len(accounted.Missing(&entry.Claim)) == 0 })
	}
}

// settle marks the tiered claims and drops them. A state topic's claims stay until the saved state has their samples too.
func (s *Survey) settle(book *ledger.Book, tiered func(*ledger.Entry) bool) {
	topic := s.Topology().Lookup(book.Topic)
	needsState := topic != nil && topic.Class == topology.State && !topic.IsShots()
	book.Update(func(entry *ledger.Entry) (keep bool) {
		entry.Tiered = entry.Tiered || tiered(entry)
		return !entry.Tiered || needsState && !entry.StateSaved
	})
}

// Begin fetches the notes and claims that the first read needs. If the store is slow, Run fetches them later.
func (s *Survey) Begin(ctx context.Context) {
	s.looked, s.listed = map[string]int{}, map[string]int{}
	if s.Reads {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		s.exchange(ctx)
		s.followJournals(ctx)
	}
}

// followJournals keeps them current for a time when the store is away, and for reads that do not ask it.
func (s *Survey) followJournals(ctx context.Context) {
	var err error
	for _, machine := range s.Topology().Machines() {
		err = errors.Join(err, s.Corrections.Of(machine).Refresh(ctx), s.Catalogue(ctx, machine))
	}
	if ctx.Err() == nil && s.Archive.Away() == nil {
		s.Health.Report("journals in the cold store", err)
	}
}

// Run surveys until ctx ends.
func (s *Survey) Run(ctx context.Context) {
	for round := 0; round == 0 || sleep.For(ctx, surveyEvery); round++ {
		if round%saveEvery == 0 {
			s.tendLedger()
		}
		if !s.Reads {
			continue
		}
		if round%checkEvery == 0 {
			_ = s.Archive.Check(ctx) // the archive remembers the answer
		}
		if s.Archive.Away() != nil {
			continue
		}
		if round%checkEvery == 0 {
			s.followJournals(ctx)
		}
		if round%checkEvery == 0 && s.Probe != nil {
			_ = s.Probe(ctx) // the store reports a refusal, and tiering any other fault
		}
		if round%exchangeEvery == 0 || s.Tiers && !s.claimsTaken {
			s.exchange(ctx)
			s.Archive.RecheckDamage(ctx)
		}
		s.lookAtTopics(ctx, round)
	}
}

func (s *Survey) exchange(ctx context.Context) {
	err := errors.Join(s.Notes.Exchange(ctx), s.takeLeftClaims(ctx))
	if ctx.Err() == nil && s.Archive.Away() == nil {
		s.Health.Report("notes in the cold store", err)
	}
}

// takeLeftClaims adopts the claims that stopped daemons left in the store, once in the life of a data directory.
func (s *Survey) takeLeftClaims(ctx context.Context) error {
	const bookmark = "left-claims-taken"
	if !s.Tiers || s.claimsTaken {
		return nil
	}
	if err := s.Bookmarks.Load(bookmark, &s.claimsTaken); err != nil || s.claimsTaken {
		return err
	}
	if err := s.Archive.TakeClaims(ctx, s.Ledger); err != nil {
		return err
	}
	s.claimsTaken = true
	return s.Bookmarks.Save(bookmark, true)
}

func (s *Survey) lookAtTopics(ctx context.Context, round int) {
	budget := mostSnapshots
	for _, topic := range append(TieredTopics(s.Topology(), s.Ledger), s.Removed()...) {
		last, looked := s.looked[topic.Name]
		if looked && (round-last < snapshotEvery || budget == 0) {
			continue
		}
		relist := round-s.listed[topic.Name] >= relistEvery
		if s.Archive.Snapshot(ctx, topic.Name, relist).Away != nil {
			return
		}
		s.looked[topic.Name], budget = round, max(budget-1, 0)
		if relist {
			s.listed[topic.Name] = round
		}
	}
}

// tendLedger settles the claims that no snapshot will settle, raises an alarm for overdue claims, and saves the ledger.
func (s *Survey) tendLedger() {
	for _, topic := range s.Topology().Stored() {
		book := s.Ledger.Book(topic.Name)
		alarms, open := book.Alarms()
		if !topic.Tiered() {
			s.settle(book, func(*ledger.Entry) bool { return true })
			book.Audited(alarms)
		}
		confirmed := s.Spool.Log(topic.Name).Confirmed()
		olderThan := func(entry *ledger.Entry, age time.Duration) bool {
			return entry.To <= confirmed && time.Since(time.Unix(0, entry.Acknowledged)) > age
		}
		switch {
		case open:
		case !s.Tiers: // by now Kafka has dropped the samples, and the daemon that tiers has noticed if that was too soon
			book.Update(func(entry *ledger.Entry) bool {
				return entry.StateLost || !olderThan(entry, topic.HistoryKept()+2*time.Hour)
			})
		case slices.ContainsFunc(book.Entries(), func(entry ledger.Entry) bool { return !entry.Tiered && olderThan(&entry, topic.TierAfter+auditGrace) }):
			book.Alarm()
		}
	}
	s.Health.Report("ledger", s.Ledger.SaveAll())
}

// Leave gives the archive the claims that are still open, for whoever restores from it alone.
func (s *Survey) Leave(ctx context.Context, daemon string) error {
	if !s.Tiers || s.Archive.Away() != nil {
		return nil //nolint:nilerr // a store that is away is reported already, and must not hold up a stop
	}
	return s.Archive.LeaveClaims(ctx, daemon, s.Ledger)
}
