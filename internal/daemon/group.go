package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

// group is goroutines that stop together.
type group struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newGroup() *group {
	g := &group{}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	return g
}

func (g *group) run(task func(context.Context)) { g.running.Go(func() { task(g.ctx) }) }

func (g *group) every(period time.Duration, task func(context.Context)) {
	g.everyAfter(func() time.Duration { return period }, task)
}

// everyAfter is every for a pause that may change.
func (g *group) everyAfter(pause func() time.Duration, task func(context.Context)) {
	g.run(func(ctx context.Context) {
		for task(ctx); sleep.For(ctx, pause()); {
			task(ctx)
		}
	})
}

func (g *group) stop() error {
	g.cancel()
	g.running.Wait()
	return nil
}
