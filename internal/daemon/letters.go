package daemon

import (
	"context"
	"time"

	"github.com/ingestd/ingestd/internal/ingest/replay"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

func (d *Daemon) newQueues() *replay.Queues {
	return &replay.Queues{
		Intake: d.intake, Events: d.events, Journal: d.replays, Cluster: d.cluster, Ledger: d.ledger,
		Notes: d.notes, Archive: d.archive, ReadsArchive: d.survey.Reads,
		Principals: d.principals.Load, Settle: d.Settle, Redeliver: d.dispatcher.Redeliver,
	}
}

// currentState returns the state that Kafka has for a key. Right after a start the topic may not have been read yet. A
// sender then waits briefly for that, but not within waitEvery of a wait that failed.
func (d *Daemon) currentState(topic *topology.Topic, key string) (state *record.State, known bool) {
	const waitEvery = 10 * time.Second
	p := d.pipe(topic.Name)
	if p == nil {
		return nil, false
	}
	if _, loaded := p.keeper.Changes(); !loaded && d.provisioner.Ready() && time.Since(time.Unix(p.failedToLoad.Load(), 0)) > waitEvery {
		ctx, cancel := d.briefly(context.Background())
		defer cancel()
		if p.keeper.CatchUp(ctx) != nil {
			p.failedToLoad.Store(time.Now().Unix())
		}
	}
	return p.keeper.Current(key)
}
