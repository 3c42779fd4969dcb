package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/topology"
)

// Reload reads the config file again, and applies all of it or none.
func (d *Daemon) Reload(ctx context.Context) {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	if d.stopping.Load() {
		return
	}
	err := d.reload(ctx)
	if err == nil {
		slog.Info("reloaded", "file", d.file)
	}
	d.monitor.Reloaded(err)
}

func (d *Daemon) reload(ctx context.Context) error {
	c, err := config.Load(d.file)
	if err != nil {
		return err
	}
	if err := d.checkReloadable(c); err != nil {
		return err
	}
	if err := errors.Join(d.checkSchemas(ctx, c.Rules.Topology), d.recallShots(c.Rules.Topology)); err != nil {
		return err
	}
	plan, err := d.planFeeds(ctx, c)
	if err != nil {
		return err
	}
	// Nothing can fail from here on. A topic's pipe runs before any sample can name it.
	d.openPipes(c.Rules.Topology)
	d.feedBuffers.Resize(c.FeedBuffers())
	before := d.rules.Swap(c.Rules)
	d.principals.Store(c.Principals)
	d.declared.Store(&c.Feeds)
	d.declareFeeds()
	d.health.Report("settings of the gate", d.chains.gate.Configure(c.Gate))
	d.runSubscriptions(c)
	d.provisioner.Poke()
	d.noteNames()
	d.applyFeeds(plan)
	d.announceReload(before.Topology)
	return nil
}

func (d *Daemon) checkReloadable(c *config.Config) error {
	running, wanted := reflect.ValueOf(d.startup), reflect.ValueOf(c.Startup)
	for i := range running.NumField() {
		if !reflect.DeepEqual(running.Field(i).Interface(), wanted.Field(i).Interface()) {
			return fmt.Errorf("%s has changed, which takes a restart", running.Type().Field(i).Tag.Get("key"))
		}
	}
	for _, topic := range c.Rules.Topology.Topics() {
		if p := d.pipe(topic.Name); p != nil && p.holdsState != (topic.Class == topology.State) {
			return fmt.Errorf("%s would become or cease to be a state topic, which takes a restart", topic.Name)
		}
	}
	return nil
}
