package daemon

import (
	"context"
	"fmt"
	"net"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/status"
)

// feed is one feed of the config, which runs or is about to.
type feed struct {
	config.Feed
	opened ingest.Feed
	// socket is nil for a feed that does not listen.
	socket  ingest.Socket
	running *group
	made    time.Time
}

// feeds holds the feeds that run.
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
	closeSockets(fs.all(), nil)
}

func stopFeeds(list []*feed) {
	for _, f := range list {
		f.running.cancel()
	}
	for _, f := range list {
		f.running.running.Wait()
	}
}

// closeSockets closes the sockets of some feeds, except for those that the other feeds use.
func closeSockets(of, others []*feed) {
	for _, f := range of {
		if f.socket != nil && !slices.ContainsFunc(others, func(other *feed) bool { return other.socket == f.socket }) {
			f.socket.Close()
		}
	}
}

// flush makes every feed write the input that it has received so far. It fails if one that may have samples of a machine,
// or of any for "", cannot do that in time.
func (fs *feeds) flush(ctx context.Context, machine string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var flushing errgroup.Group
	for _, f := range fs.all() {
		if machines := f.Machines(); machine != "" && len(machines) > 0 && !slices.Contains(machines, machine) {
			continue
		}
		flushing.Go(func() error {
			if f.opened.Flush(ctx) != nil && ctx.Err() != nil {
				return fmt.Errorf("the feed %s still has input that waits for room in the spool or in memory: see `ingestd status`", f.Name)
			}
			return nil
		})
	}
	return flushing.Wait()
}

// feedPlan is the feeds of a config with every port already claimed, so that applying it cannot fail.
type feedPlan struct{ before, after []*feed }

func (p *feedPlan) abandon() { closeSockets(p.after, p.before) }

// planFeeds prepares the feeds of a config. An unchanged feed is kept with its connections, and a changed feed keeps its
// port.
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
		f := &feed{Feed: wanted, made: time.Now()}
		plan.after = append(plan.after, f)
		err := plan.claimPort(ctx, f)
		if err == nil {
			f.opened, err = f.Spec.Open(ingest.FeedContext{Name: f.Name, Intake: d.intake, Health: &d.health, Socket: f.socket})
		}
		if err != nil {
			plan.abandon()
			return nil, fmt.Errorf("feed %s: %w", wanted.Name, err)
		}
	}
	return plan, nil
}

// claimPort gives a feed that listens the socket of an earlier feed on the same port, or else a new one.
func (p *feedPlan) claimPort(ctx context.Context, f *feed) (err error) {
	port := f.Port()
	if port.Address == "" {
		return nil
	}
	_, number, _ := net.SplitHostPort(port.Address)
	for _, old := range p.before {
		if old.Port() == port && (number != "0" || old.Name == f.Name) {
			f.socket = old.socket
			return nil
		}
	}
	f.socket, err = f.Spec.(ingest.Listener).Listen(ctx)
	return err
}

func (d *Daemon) applyFeeds(plan *feedPlan) {
	dropped := slices.DeleteFunc(slices.Clone(plan.before), func(f *feed) bool { return slices.Contains(plan.after, f) })
	stopFeeds(dropped)
	closeSockets(dropped, plan.after)
	for _, f := range plan.after {
		if f.running != nil {
			continue
		}
		for _, old := range dropped {
			if successor, follows := f.opened.(ingest.Successor); follows && old.Name == f.Name {
				successor.Follow(old.opened)
			}
		}
		f.running = newGroup()
		f.running.run(f.opened.Run)
	}
	d.feeds.mu.Lock()
	defer d.feeds.mu.Unlock()
	d.feeds.list = plan.after
}

// FeedAddress returns where the named feed listens or dials, or "".
func (d *Daemon) FeedAddress(name string) string {
	for _, f := range d.feeds.all() {
		if f.Name == name {
			return f.opened.Address()
		}
	}
	return ""
}

func (d *Daemon) watchedFeeds() (watched []status.WatchedFeed) {
	for _, f := range d.feeds.all() {
		w := status.WatchedFeed{
			Name: f.Name, Type: f.Type, Address: f.opened.Address(), Made: f.made, Machines: f.Machines(),
			Expect: f.Expect, DuringShot: f.Expect == config.DuringShot, MaxSilence: f.MaxSilence, Connectionless: f.Port().UDP,
		}
		if itemized, hasItems := f.opened.(ingest.Itemized); hasItems {
			w.PVs = itemized.Items
		}
		watched = append(watched, w)
	}
	return watched
}
