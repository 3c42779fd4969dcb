package state

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Shots keeps a machine's shots topic and the daemon's registry of shots in step, in both directions.
type Shots struct {
	Keeper   *Keeper
	Registry *shot.Registry
	Topic    *topology.Topic

	// learned is the table's count of changes when its shots were last taken in.
	learned atomic.Int64
	// mending guards the rest. The first two count the keeper's logs from 1.
	mending                     sync.Mutex
	archiveReadFor, repeatedFor int
	compared                    comparison
	repeated                    map[string]shot.Shot
}

// comparison is the two sides that mend last compared.
type comparison struct {
	changes  int
	timeline *shot.Timeline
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
	changes, _ := s.Keeper.Changes()
	if s.learned.Load() == int64(changes) {
		return nil
	}
	if err := s.Registry.Learn(s.Topic.Machine(), s.inTopic()); err != nil {
		return err
	}
	s.learned.Store(int64(changes))
	return nil
}

func (s *Shots) inTopic() []shot.Shot {
	var records []*kgo.Record
	s.Keeper.inspect(func(t *table) { records = t.live() })
	return shot.FromRecords(records)
}

// mend announces again the shots that Kafka knows less of than this daemon or the cold store does.
// It does so once for each log, so that a record which Kafka will not keep is not repeated for ever.
func (s *Shots) mend(ctx context.Context) error {
	s.mending.Lock()
	defer s.mending.Unlock()
	k, topic, logs := s.Keeper, s.Topic, 0
	k.inspect(func(t *table) { logs = t.logs + 1 })
	if !k.Writes || logs == 0 {
		return nil
	}
	s.learnFromArchive(ctx, topic.Machine(), logs)
	known := s.Registry.Timeline(topic.Machine())
	changes, _ := k.Changes()
	if s.compared == (comparison{changes, known}) || k.log.Unconfirmed() > 0 {
		return nil
	}
	if s.repeatedFor != logs {
		s.repeatedFor, s.repeated = logs, map[string]shot.Shot{}
	}
	if lacking, _ := s.compare(known); len(lacking) == 0 {
		s.compared = comparison{changes, known}
		return nil
	}
	// What the spool can still send, and what was announced a moment ago, needs no repeat.
	verifying, cancel := k.briefly(ctx)
	defer cancel()
	if _, err := k.refreshVerified(verifying); err != nil {
		return nil // the publisher reports what holds it up, and the next call tries again
	}
	lacking, present := s.compare(known)
	if len(lacking) == 0 || s.Registry.Timeline(topic.Machine()) != known {
		return nil
	}
	if err := s.Registry.Repeat(ctx, topic, present); err != nil {
		return err
	}
	for _, repeated := range lacking {
		s.repeated[repeated.ID] = repeated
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

// compare sorts the known shots into those that the topic lacks and the rest. It goes by the moments
// alone, because a shot that was read from its history has later times of announcement.
func (s *Shots) compare(known *shot.Timeline) (lacking, present []shot.Shot) {
	stored := shot.TimelineOf(s.inTopic())
	for _, listed := range known.Shots() {
		wanted, _, _ := known.Find(listed.ID)
		found, _, _ := stored.Find(listed.ID)
		if hasMoments(found, wanted) || hasMoments(s.repeated[listed.ID], wanted) {
			present = append(present, wanted)
		} else {
			lacking = append(lacking, wanted)
		}
	}
	return lacking, present
}

func hasMoments(found, wanted shot.Shot) bool {
	has := func(found, wanted *shot.Moment) bool {
		return wanted == nil || found != nil && (found.At == wanted.At && found.Implied == wanted.Implied || found.Announced >= wanted.Announced)
	}
	return has(found.Start, wanted.Start) && has(found.Trigger, wanted.Trigger) && has(found.End, wanted.End)
}
