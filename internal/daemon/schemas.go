package daemon

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/topology"
)

// schemaChanges returns the changes that the registry needs. It skips a topic whose config only lacks columns, since this
// host's config may be older than the others'.
func (d *Daemon) schemaChanges(ctx context.Context, declared *topology.Topology) ([]schemaregistry.Change, error) {
	changes, err := d.registry.Plan(ctx, declared)
	return slices.DeleteFunc(changes, func(change schemaregistry.Change) bool { return change.Behind }), err
}

// checkSchemas refuses a config that would break readers. If the registry does not answer soon, the config passes.
func (d *Daemon) checkSchemas(ctx context.Context, declared *topology.Topology) error {
	if d.registry == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	changes, _ := d.schemaChanges(ctx, declared) // keepSchemas reports it
	return schemaregistry.Refusals(changes)
}

func (d *Daemon) connectRegistry(ctx context.Context) (err error) {
	if d.startup.Registry.URL == "" || !d.startup.Runs(config.Ingest) {
		return nil
	}
	if d.registry, err = schemaregistry.Connect(d.startup.Registry); err != nil {
		return err
	}
	if err := d.checkSchemas(ctx, d.topology()); err != nil {
		return err
	}
	var registered *topology.Topology
	d.stages.every(2*time.Second, func(ctx context.Context) {
		if declared := d.topology(); declared != registered {
			err := d.registerSchemas(ctx, declared)
			if err == nil {
				registered = declared
			}
			if ctx.Err() == nil {
				d.health.Report("registry", err)
			}
		}
	})
	return nil
}

func (d *Daemon) registerSchemas(ctx context.Context, declared *topology.Topology) error {
	changes, err := d.schemaChanges(ctx, declared)
	for _, change := range changes {
		if change.Refusal == nil && err == nil {
			err = d.registry.Apply(ctx, change)
		}
	}
	return errors.Join(err, schemaregistry.Refusals(changes))
}
