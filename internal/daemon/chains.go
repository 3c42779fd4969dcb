package daemon

import (
	"context"
	"fmt"
	"time"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
)

const headsEvery = 10 * time.Second

// chains is the parts that write, sign and vouch for the command and audit topics.
type chains struct {
	signer *chain.Signer
	audit  *chain.Audit
	keeper *chain.Keeper
	gate   *gate.Gate
}

func (d *Daemon) openChains() error {
	key, err := d.startup.SigningKey()
	if err != nil {
		return fmt.Errorf("chain.signing_key: %w", err)
	}
	d.chains.signer = &chain.Signer{Key: key}
	d.chains.audit = &chain.Audit{Spool: d.spool, Bookmarks: d.bookmarks}
	d.chains.keeper = chain.NewKeeper(chain.KeeperOptions{
		Cluster: d.cluster, Archive: d.archive, Audit: d.chains.audit,
		Signer: d.chains.signer, TrustedKeys: chain.Trust(d.startup.Chain.TrustedKeys...),
	})
	return d.chains.audit.Recall(d.topology())
}

func (d *Daemon) countDecision(topic, decision string) {
	d.metrics.Decisions.WithLabelValues(topic, decision).Inc()
	if decision == gate.Issued { // a command passes the spool by, and is acknowledged once Kafka has it
		d.metrics.Accepted.WithLabelValues(topic).Inc()
		d.metrics.Published.WithLabelValues(topic).Inc()
	}
}

// openGate needs the pipes, since it may audit a command that a crash left unfinished.
func (d *Daemon) openGate(ctx context.Context, c *config.Config) (err error) {
	d.chains.gate, err = gate.Open(ctx, gate.Options{
		Cluster: d.cluster, Audit: d.chains.audit, Signer: d.chains.signer, Bookmarks: d.bookmarks,
		Decided: d.countDecision,
	})
	if err != nil {
		return fmt.Errorf("the gate: %w", err)
	}
	d.chains.gate.Settings.Store(c.Gate)
	d.stages.every(headsEvery, func(ctx context.Context) {
		err := d.keepHeadsIfUp(ctx)
		if ctx.Err() == nil {
			d.health.ReportOnKafka("heads of the chains", err)
		}
	})
	return nil
}

func (d *Daemon) keepHeads(ctx context.Context) error {
	return d.chains.keeper.KeepHeads(ctx, d.topology())
}

// keepHeadsIfUp does not wait for a Kafka that is away.
func (d *Daemon) keepHeadsIfUp(ctx context.Context) error {
	if !d.provisioner.Up() {
		return d.chains.audit.Save()
	}
	return d.keepHeads(ctx)
}
