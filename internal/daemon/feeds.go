package daemon

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/status"
)

// feeds is the running ones.
type feeds struct {
	mu   sync.Mutex
	list []*feed
}

func (fs *feeds) all() []*feed {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.list
}

func (fs *feeds) stop() {
	stopFeeds(fs.all())
	closeListeners(fs.all(), nil)
}

func stopFeeds(list []*feed) {
	for _, f := range list {
		f.running.cancel()
	}
	for _, f := range list {
		f.running.running.Wait()
	}
}

// closeListeners closes the listeners of some feeds, but for those that others use.
func closeListeners(of, others []*feed) {
	for _, f := range of {
		if f.listener != nil && !slices.ContainsFunc(others, func(other *feed) bool { return other.listener == f.listener }) {
			f.listener.Close()
		}
	}
}

// flush takes in what senders have sent so far. What a feed cannot write in time was never accepted, and is not waited for.
func (fs *feeds) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var flushing sync.WaitGroup
	for _, f := range fs.all() {
		flushing.Go(func() { _ = f.flush(ctx) })
	}
	flushing.Wait()
}

// feedPlan is the feeds of a config with every port already claimed, so that applying it cannot fail.
type feedPlan struct{ before, after []*feed }

func (p *feedPlan) abandon() { closeListeners(p.after, p.before) }

// planFeeds keeps a feed that has not changed, with its connections, and the port of one that has.
func (d *Daemon) planFeeds(ctx context.Context, c *config.Config) (*feedPlan, error) {
	plan := &feedPlan{before: d.feeds.all()}
	for _, wanted := range c.Feeds {
		if !c.Runs(config.Ingest) {
			break
		}
		if same := slices.IndexFunc(plan.before, func(f *feed) bool { return reflect.DeepEqual(f.Feed, wanted) }); same >= 0 {
			plan.after = append(plan.after, plan.before[same])
			continue
		}
		f, err := d.newFeed(wanted)
		if err == nil {
			err = plan.claimPort(ctx, f)
		}
		if err != nil {
			plan.abandon()
			return nil, fmt.Errorf("feed %s: %w", wanted.Name, err)
		}
		plan.after = append(plan.after, f)
	}
	return plan, nil
}

func (p *feedPlan) claimPort(ctx context.Context, f *feed) error {
	if f.Listen == "" {
		return nil
	}
	_, port, _ := net.SplitHostPort(f.Listen)
	for _, old := range p.before {
		if old.Listen == f.Listen && old.UDP == f.UDP && (port != "0" || old.Name == f.Name) {
			f.listener = old.listener
			return nil
		}
	}
	return f.listen(ctx)
}

func (d *Daemon) applyFeeds(plan *feedPlan) {
	dropped := slices.DeleteFunc(slices.Clone(plan.before), func(f *feed) bool { return slices.Contains(plan.after, f) })
	stopFeeds(dropped)
	closeListeners(dropped, plan.after)
	for _, f := range plan.after {
		if f.running != nil {
			continue
		}
		for _, old := range dropped {
			if old.Name == f.Name && old.frames != nil && f.frames != nil {
				f.frames.Follow(old.frames)
			}
		}
		f.running = newGroup()
		f.running.run(f.run)
	}
	d.feeds.mu.Lock()
	defer d.feeds.mu.Unlock()
	d.feeds.list = plan.after
}

// FeedAddress returns where the named feed listens or dials, or "".
func (d *Daemon) FeedAddress(name string) string {
	for _, f := range d.feeds.all() {
		if f.Name == name {
			return f.address()
		}
	}
	return ""
}

func (d *Daemon) watchedFeeds() (watched []status.WatchedFeed) {
	for _, f := range d.feeds.all() {
		w := status.WatchedFeed{
			Name: f.Name, Type: f.Type, Address: f.address(), Made: f.made,
			Expect: f.Expect, DuringShot: f.Expect == config.DuringShot, MaxSilence: f.MaxSilence, Connectionless: f.UDP,
		}
		if f.frames != nil {
			w.Machines = f.frames.Machines()
		}
		if f.epics != nil {
			w.PVs = f.epics.Statuses
		}
		watched = append(watched, w)
	}
	return watched
}
