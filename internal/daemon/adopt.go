package daemon

import "github.com/ingestd/ingestd/internal/migrate"

func (d *Daemon) newAdopter() *migrate.Adopter {
	return &migrate.Adopter{
		Cluster: d.cluster, Identity: d.identity, Archive: d.archive, ColdStore: d.startup.Cold.String(), Ledger: d.ledger, Spool: d.spool,
		Audit: d.chains.audit, Heads: d.chains.keeper, Subscriptions: d.dispatcher, Topology: d.topology,
		KafkaAdopted: d.provisioner.Poke, ArchiveAdopted: d.coldShots.Clear,
	}
}
