package state

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Shots keeps a machine's shots topic and the daemon's registry of shots in step, in both directions.
type Shots struct {
	Keeper   *Keeper
	Registry *shot.Registry
	Topic    *topology.Topic

	// learning guards the version of the table whose shots were last taken in, and the shots that have changed in the table since
	// mend last took them.
	learning sync.Mutex
	learned  version
	changed  map[string]bool
	// mending guards the rest. The first two count the keeper's logs from 1.
	mending                     sync.Mutex
	archiveReadFor, repeatedFor int
	// unsettled has the shots that the topic is not known to have as the registry does.
	unsettled map[string]bool
	repeated  map[string]shot.Shot
}

// Follow is Keeper.Follow for shots.
func (s *Shots) Follow(ctx context.Context) error {
	if err := s.Keeper.Follow(ctx); err != nil {
		return err
	}
	return errors.Join(s.learn(), s.mend(ctx))
}

// Read is Keeper.Read for shots. It first has those announced again that Kafka has lost.
func (s *Shots) Read(ctx context.Context, id string) (*Answer, error) {
	mending, cancel := s.Keeper.briefly(ctx)
	defer cancel()
	if s.Keeper.KafkaUp() && s.CatchUp(mending) == nil { // a failure shows in the answer's lacks
		if err := s.mend(mending); err != nil {
			return nil, err
		}
	}
	return s.Keeper.Read(ctx, id)
}

// CatchUp reads the topic to its end, and gives the registry what that has.
func (s *Shots) CatchUp(ctx context.Context) error {
	if err := s.Keeper.refresh(ctx); err != nil {
		return err
	}
	return s.learn()
}

// learn gives the registry the shots that the table has.
func (s *Shots) learn() error {
	const mostAtOnce = 4096
	s.learning.Lock()
	defer s.learning.Unlock()
	var keys keyView
	s.Keeper.inspect(func(t *table) {
		if t.keys.now.version != s.learned {
			keys = t.keys.view()
		}
	})
	if keys.version.store == nil {
		return nil
	} else if s.changed == nil {
		s.changed = map[string]bool{}
	}
	var records []*kgo.Record
	var err error
	for id, found := range keys.changedSince(s.learned) {
		if s.changed[id] = true; found.live() {
			records = append(records, found.current())
		}
		if len(records) == mostAtOnce {
			records, err = nil, cmp.Or(err, s.Registry.Learn(s.Topic.Machine(), shot.FromRecords(records)))
		}
	}
	if err = cmp.Or(err, s.Registry.Learn(s.Topic.Machine(), shot.FromRecords(records)), keys.Err()); err == nil {
		s.learned = keys.version
	}
	return err
}

// noteChanges adds the shots that have changed on either side to those that are unsettled. In another log, all are.
func (s *Shots) noteChanges(logs int) {
	machine := s.Topic.Machine()
	if s.repeatedFor != logs {
		s.repeatedFor, s.repeated, s.unsettled = logs, map[string]shot.Shot{}, map[string]bool{}
		for each := range s.Registry.Timeline(machine).Forward("") {
			s.unsettled[each.ID] = true
		}
	}
	maps.Copy(s.unsettled, s.Registry.TakeChanged(machine))
	s.learning.Lock()
	defer s.learning.Unlock()
	maps.Copy(s.unsettled, s.changed)
	s.changed = nil
}

// mend announces again the shots that Kafka knows less of than this daemon or the cold store does.
// It does so once for each log, so that a record which Kafka will not keep is not repeated for ever.
func (s *Shots) mend(ctx context.Context) error {
	const mostRepeated = 4096 // in one write
	s.mending.Lock()
	defer s.mending.Unlock()
	k, topic, logs := s.Keeper, s.Topic, 0
	k.inspect(func(t *table) { logs = t.logs + 1 })
	if !k.Writes || logs == 0 {
		return nil
	}
	s.learnFromArchive(ctx, topic.Machine(), logs)
	s.noteChanges(logs)
	known := s.Registry.Timeline(topic.Machine())
	if len(s.unsettled) == 0 || k.log.Unconfirmed() > 0 {
		return nil
	} else if err := s.settle(known); err != nil || len(s.unsettled) == 0 {
		return err
	}
	// What the spool can still send, and what was announced a moment ago, needs no repeat.
	verifying, cancel := k.briefly(ctx)
	defer cancel()
	if _, err := k.refreshVerified(verifying); err != nil {
		return nil // the publisher reports what holds it up, and the next call tries again
	}
	if err := s.settle(known); err != nil || len(s.unsettled) == 0 || s.Registry.Timeline(topic.Machine()) != known {
		return err
	}
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(s.unsettled)), mostRepeated) {
		if err := s.Registry.Repeat(ctx, topic, ids); err != nil {
			return err
		}
		for _, id := range ids {
			s.repeated[id] = known.Announced(id)
			delete(s.unsettled, id)
		}
	}
	return nil
}

// learnFromArchive reads the cold store's shots once for each log. While it is away, others report that.
func (s *Shots) learnFromArchive(ctx context.Context, machine string, logs int) {
	archive := s.Keeper.Archive
	if archive == nil || s.archiveReadFor == logs || archive.Away() != nil {
		return
	}
	ctx, cancel := s.Keeper.briefly(ctx)
	defer cancel()
	shots, err := archive.Shots(ctx, machine)
	if errors.Join(err, s.Registry.Learn(machine, shots)) == nil {
		s.archiveReadFor = logs
	}
}

// settle leaves only those shots unsettled that the topic lacks. It goes by the moments
// alone, because a shot that was read from its history has later times of announcement.
func (s *Shots) settle(known *shot.Timeline) error {
	var keys keyView
	s.Keeper.inspect(func(t *table) { keys = t.keys.view() })
	lacking := map[string]bool{}
	for id := range s.unsettled {
		var found shot.Shot
		if records := keys.get(id); records.live() {
			found = cmp.Or(shot.FromRecords([]*kgo.Record{records.current()})...)
		}
		if wanted := known.Announced(id); !hasMoments(found, wanted) && !hasMoments(s.repeated[id], wanted) {
			lacking[id] = true
		}
	}
	if keys.Err() == nil {
		s.unsettled = lacking
	}
	return keys.Err()
}

func hasMoments(found, wanted shot.Shot) bool {
	has := func(found, wanted *shot.Moment) bool {
		return wanted == nil || found != nil && (found.At == wanted.At && found.Implied == wanted.Implied || found.Announced >= wanted.Announced)
	}
	return has(found.Start, wanted.Start) && has(found.Trigger, wanted.Trigger) && has(found.End, wanted.End)
}
