package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/gate/lineage"
	"github.com/ingestd/ingestd/internal/topology"
)

// The chains get heads often, and files seldom, so that those are not too small.
const headsEvery, filesEvery = 10 * time.Second, time.Hour

// chains is the parts that write, sign and vouch for the command and audit topics.
type chains struct {
	signer  *chain.Signer
	audit   *chain.Audit
	keeper  *chain.Keeper
	keys    *chain.Keyring
	records *lineage.Reader
	gate    *gate.Gate
}

func (d *Daemon) openChains() (err error) {
	own := chain.OwnKeys(d.startup.DataDir)
	d.chains.keys = &chain.Keyring{Archive: d.archive, Listed: chain.Trust(d.startup.Chain.TrustedKeys...)}
	if d.chains.signer, err = own.Signer(d.startup.Chain.SigningKey); err != nil {
		return fmt.Errorf("chain.signing_key: %w", err)
	} else if d.chains.keys.Own, err = own.Public(); err != nil {
		return err
	}
	d.chains.audit = &chain.Audit{Spool: d.spool, Bookmarks: d.bookmarks}
	d.chains.records = &lineage.Reader{Cluster: d.cluster, Keys: d.chains.keys, Settle: d.Settle}
	d.chains.keeper = chain.NewKeeper(chain.KeeperOptions{
		Cluster: d.cluster, Archive: d.archive, Audit: d.chains.audit, Signer: d.chains.signer, Keys: d.chains.keys,
	})
	return d.chains.audit.Recall(d.topology())
}

func (d *Daemon) countDecision(topic, decision string) {
	d.metrics.Decisions.WithLabelValues(topic, decision).Inc()
	if decision == chain.Issued { // a command passes the spool by, and is acknowledged once Kafka has it
		d.metrics.Accepted.WithLabelValues(topic).Inc()
		d.metrics.Published.WithLabelValues(topic).Inc()
	}
}

// openGate needs the pipes, since it may audit a command that a crash left unfinished.
func (d *Daemon) openGate(ctx context.Context, c *config.Config) (err error) {
	d.chains.gate, err = gate.Open(ctx, gate.Options{
		Cluster: d.cluster, Audit: d.chains.audit, Signer: d.chains.signer, Bookmarks: d.bookmarks,
		Records: d.chains.records, Instance: d.id, Decided: d.countDecision,
	})
	if err == nil {
		d.stages.run(func(ctx context.Context) {
			<-ctx.Done()
			_ = d.chains.gate.Configure(nil) // only joining can fail
		})
		err = d.chains.gate.Configure(c.Gate)
	}
	if err != nil {
		return fmt.Errorf("the gate: %w", err)
	}
	d.watchKeys()
	d.stages.every(headsEvery, func(ctx context.Context) {
		err := d.keepChainsIfUp(ctx, filesEvery)
		if ctx.Err() == nil {
			d.health.ReportOnKafka("heads of the chains", err)
		}
	})
	return nil
}

// watchKeys shares the daemon's public keys with the others of its archive, and reports what is wrong with the keys or the gate.
func (d *Daemon) watchKeys() {
	signs := func() bool {
		hasSigned := func(topic *topology.Topic) bool { return topology.SignedName(topic.Name) }
		return (d.startup.Runs(config.Ingest) || d.chains.gate.Settings() != nil) && slices.ContainsFunc(d.topology().Topics(), hasSigned)
	}
	report := func() {
		_, problem := d.chains.gate.Status()
		if d.health.Report("gate", problem); signs() {
			d.health.Report("signing key", d.chains.signer.Lost)
		}
	}
	report()
	var exchanged time.Time
	var checked bool
	d.stages.every(time.Second, func(ctx context.Context) {
		if report(); signs() && time.Since(exchanged) > time.Minute && d.chains.keys.Exchange(ctx, true) == nil { // the survey reports a store that is away
			exchanged = time.Now()
		}
		if !checked && d.provisioner.Up() {
			checked = d.chains.gate.CheckLastSigner(ctx) == nil
		}
	})
}

// keepChainsIfUp does not wait for a Kafka that is away.
func (d *Daemon) keepChainsIfUp(ctx context.Context, fileAfter time.Duration) error {
	if !d.provisioner.Up() {
		return d.chains.audit.Save()
	}
	return d.chains.keeper.Keep(ctx, d.topology(), fileAfter)
}
