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
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/ingest/linefeed"
	"github.com/ingestd/ingestd/internal/ingest/socket"
)

// feed is one configured feed, running or about to.
type feed struct {
	config.Feed
	socket   *socket.Feed
	frames   *framefeed.Feed
	listener *net.TCPListener
	running  *group
}

func (f *feed) address() string {
	if f.listener != nil {
		return f.listener.Addr().String()
	}
	return f.Dial
}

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
		flushing.Go(func() { _ = f.socket.Flush(ctx) })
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
		f := d.newFeed(wanted)
		var err error
		if f.socket.Guard.TLS, err = f.TLS.Load(); err == nil {
			err = plan.claimPort(ctx, f)
		}
		if err != nil {
			plan.abandon()
			return nil, fmt.Errorf("feed %s: %w", f.Name, err)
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
		if old.Listen == f.Listen && (port != "0" || old.Name == f.Name) {
			f.listener = old.listener
			return nil
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.Listen)
	if err == nil {
		f.listener = listener.(*net.TCPListener)
	}
	return err
}

func (d *Daemon) newFeed(settings config.Feed) *feed {
	f := &feed{Feed: settings, socket: &socket.Feed{Name: settings.Name, Intake: d.intake, Health: &d.health, Guard: socket.Guard{Sources: settings.Allow}}}
	if settings.Type == config.Frames {
		f.frames = framefeed.New(f.Name, f.Frames, d.intake)
		f.socket.NewStream = func() socket.Stream { return f.frames.NewStream() }
	} else {
		f.socket.NewStream = func() socket.Stream { return linefeed.NewStream(d.intake, f.Name, f.Precision) }
	}
	return f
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
		f.running.run(func(ctx context.Context) {
			if f.listener != nil {
				f.socket.Listen(ctx, f.listener)
			} else {
				f.socket.Dial(ctx, f.Dial)
			}
		})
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
