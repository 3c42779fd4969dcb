package daemon

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"time"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

const headsEvery = 10 * time.Second

// chains is what writes and watches over the command and audit topics.
type chains struct {
	signer *chain.Signer
	audit  *chain.Audit
	keeper *chain.Keeper
	gate   *gate.Gate

	turn chan struct{} // guards headed, and can be given up on
	// headed has, for each topic, how far its machine's audit log was confirmed at its last head.
	headed map[string]spool.Position
}

func (d *Daemon) openChains() error {
	key, err := d.signingKey()
	if err != nil {
		return fmt.Errorf("chain.signing_key: %w", err)
	}
	signer := &chain.Signer{Key: key}
	trusted, own := chain.Trust(d.startup.Chain.TrustedKeys...), chain.Trust(signer.Public())
	if len(trusted) > 0 && trusted[chain.KeyID(signer.Public())] == nil {
		slog.Warn("the signing key is not among chain.trusted_keys, so `ingestd verify` will refuse this daemon's records")
	}
	maps.Copy(trusted, own)
	d.chains.signer, d.chains.turn, d.chains.headed = signer, make(chan struct{}, 1), map[string]spool.Position{}
	d.chains.audit = &chain.Audit{Spool: d.spool, Bookmarks: d.bookmarks}
	d.chains.keeper = &chain.Keeper{Cluster: d.cluster, Store: d.archive.Store, Bookmarks: d.bookmarks, Signer: signer, Trusted: trusted}
	for _, topic := range d.topology().Topics() {
		if topic.Class == topology.Audit {
			err = errors.Join(err, d.chains.audit.Recall(topic.Name))
		}
	}
	return err
}

func (d *Daemon) signingKey() (key ed25519.PrivateKey, err error) {
	name := d.startup.OwnKeyName()
	if key, err = chain.ReadPrivateKey(cmp.Or(d.startup.Chain.SigningKey, name+".key")); d.startup.Chain.SigningKey != "" || !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	// Under another name first, so that a crash leaves no half of a pair.
	staged := name + ".new"
	err = errors.Join(os.RemoveAll(staged+".key"), os.RemoveAll(staged+".pub"), chain.GenerateKeys(staged),
		os.Rename(staged+".pub", name+".pub"), os.Rename(staged+".key", name+".key"), disk.OS.SyncFolder(d.startup.DataDir))
	if err != nil {
		return nil, err
	}
	return chain.ReadPrivateKey(name + ".key")
}

// openGate needs the pipes, since it may audit what a crash left open.
func (d *Daemon) openGate(ctx context.Context, c *config.Config) (err error) {
	d.chains.gate, err = gate.Open(ctx, gate.Options{
		Cluster: d.cluster, Audit: d.chains.audit, Signer: d.chains.signer, Bookmarks: d.bookmarks,
		Decided: func(topic, decision string) { d.metrics.Decisions.WithLabelValues(topic, decision).Inc() },
	})
	if err != nil {
		return fmt.Errorf("the gate: %w", err)
	}
	d.chains.gate.Settings.Store(c.Gate)
	d.stages.every(headsEvery, func(ctx context.Context) {
		if err := d.keepHeadsIfUp(ctx); ctx.Err() == nil {
			d.health.ReportOnKafka("heads of the chains", err)
		}
	})
	return nil
}

// keepHeads goes by the audit logs, which also grow with each command.
func (d *Daemon) keepHeads(ctx context.Context) error {
	select {
	case d.chains.turn <- struct{}{}:
		defer func() { <-d.chains.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	errs := []error{d.chains.audit.Save()}
	for _, topic := range d.topology().Topics() {
		audit := d.pipe(topology.AuditName(topic.Name))
		if !topic.Class.Permanent() || audit == nil {
			continue
		}
		if confirmed := audit.log.Confirmed(); confirmed != d.chains.headed[topic.Name] {
			if err := d.chains.keeper.Keep(ctx, topic.Name); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", topic.Name, err))
			} else {
				d.chains.headed[topic.Name] = confirmed
			}
		}
	}
	return errors.Join(errs...)
}

// keepHeadsIfUp does not wait for a Kafka that is away.
func (d *Daemon) keepHeadsIfUp(ctx context.Context) error {
	if !d.provisioner.Up() {
		return d.chains.audit.Save()
	}
	return d.keepHeads(ctx)
}
