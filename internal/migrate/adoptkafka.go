package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/topology"
)

// ErrUnconfirmed refuses an adoption that would give up more than samples, until the caller confirms it.
var ErrUnconfirmed = errors.New("nothing was adopted")

// AdoptKafka makes the cluster that the brokers now are the one in use. By names the principal who asked.
func (a *Adopter) AdoptKafka(ctx context.Context, by string, confirmed bool) (*Adoption, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	id, err := a.Cluster.ID(ctx)
	if err != nil {
		return nil, fmt.Errorf("nothing was adopted, because the brokers do not say which cluster they are: %w", err)
	}
	former := a.Identity.ID()
	if former == id || former == "" {
		return &Adoption{ID: id, Report: []string{fmt.Sprintf("The brokers are the cluster in use, %s, so there is nothing to adopt.", id)}}, nil
	}
	chains := a.chainsInKafka()
	givenUp, err := a.describeGivenUp(chains)
	if err != nil {
		return nil, err
	}
	if len(givenUp) > 0 && !confirmed {
		return nil, fmt.Errorf("%w, because more than samples would be given up. %s If the old cluster still exists, stop the daemon and run `ingestd copy kafka`; "+
			"otherwise confirm with --yes (confirm over HTTP and in Python)", ErrUnconfirmed, strings.Join(givenUp, " "))
	}
	// These come first, so that no crash leaves an adoption without its audit.
	if err := errors.Join(alarmAll(a.Ledger), a.auditAdoption(ctx, chains, by, former, id)); err != nil {
		return nil, err
	}
	if err := a.Identity.Set(id); err != nil {
		return nil, err
	}
	a.KafkaAdopted()
	slog.Warn("adopted another Kafka cluster", "cluster", id, "former", former, "by", by, "given_up", givenUp)
	report := []string{
		fmt.Sprintf("The daemon now uses the cluster %s in place of %s, and sends it all that the spool still keeps.", id, former),
		"Samples that only the old cluster holds become gaps, which `ingestd gaps` lists. Its proposals and events are given up.",
	}
	return &Adoption{Adopted: true, ID: id, Report: append(report, givenUp...)}, nil
}

// chainsInKafka returns the command and audit topics that are known to have records in the cluster in use.
func (a *Adopter) chainsInKafka() (chains []*topology.Topic) {
	for _, topic := range a.Topology().Topics() {
		if topic.Class.Permanent() && (a.Ledger.Book(topic.Name).Offsets()[0].End > 0 || a.Spool.Log(topic.Name).Confirmed() > 0) {
			chains = append(chains, topic)
		}
	}
	return chains
}

// describeGivenUp has a sentence for each loss that no gap will show.
func (a *Adopter) describeGivenUp(chains []*topology.Topic) (sentences []string, err error) {
	for _, topic := range chains {
		sentences = append(sentences, fmt.Sprintf("The records of %s stay in the old cluster: its chain goes on from the last of them, "+
			"and `ingestd verify` reports those that the new cluster lacks as removed.", topic.Name))
	}
	backlogs, err := a.Subscriptions.Backlogs(a.Ledger)
	for _, backlog := range backlogs {
		sentences = append(sentences, fmt.Sprintf("The subscription %s still waits for at least %s of %s, and only gets those that the spool or the new cluster has.",
			backlog.Subscription, english.Plural(int(backlog.Events), "event", ""), backlog.Topic))
	}
	return sentences, err
}

// auditAdoption puts the reason for the missing records into each audit chain that this daemon writes.
func (a *Adopter) auditAdoption(ctx context.Context, chains []*topology.Topic, by, former, id string) error {
	body, _ := json.Marshal(map[string]string{"adopted_cluster": id, "former_cluster": former}) // it holds only text
	for _, topic := range chains {
		if topic.Class != topology.Audit || a.Spool.Log(topic.Name).Written() == 0 {
			continue
		}
		if _, err := a.Audit.Append(ctx, topic.Name, "adopt-kafka", body, chain.Claims{Principal: by}, true); err != nil {
			return fmt.Errorf("nothing was adopted, because %s could not record it: %w", topic.Name, err)
		}
	}
	return nil
}
