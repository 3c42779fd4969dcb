package chain

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// Audit adds records to audit topics, through the spool. It is safe for concurrent use.
type Audit struct {
	Spool     *spool.Spool
	Bookmarks jsonfile.Folder

	mu   sync.Mutex
	logs map[string]*auditLog
}

// auditLog is the end of one audit topic's chain.
type auditLog struct {
	Tip
	// written is where the last record ends in the spool, and saved is the record that the bookmark names.
	written spool.Position
	saved   *Ref
}

// Append returns once the record is durable. With overdraw, which is for the outcome
// of a command that has been sent, the record may go past the spool's size limit.
func (a *Audit) Append(ctx context.Context, topic, key string, body []byte, claims Claims, overdraw bool) (Ref, error) {
	log := a.Spool.Log(topic)
	ref, written, err := a.write(log, key, body, claims, overdraw)
	if err != nil {
		return ref, err
	}
	return ref, log.WaitSynced(context.WithoutCancel(ctx), written)
}

// AwaitKafka returns once Kafka has all that has been appended to a topic.
func (a *Audit) AwaitKafka(ctx context.Context, topic string) error {
	log := a.Spool.Log(topic)
	if err := log.WaitConfirmed(ctx, log.Written()); err != nil {
		return fmt.Errorf("Kafka has not taken the records of %s (see `ingestd status`): %w", topic, err) //nolint:staticcheck // it is a name
	}
	return nil
}

func (a *Audit) write(log *spool.Log, key string, body []byte, claims Claims, overdraw bool) (Ref, spool.Position, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, err := a.load(log)
	if err != nil {
		return Ref{}, 0, err
	}
	link, ref := t.Next(log.Topic(), key, body, claims)
	batch := &spool.Batch{Log: log}
	if err = batch.Add(record.JSONDraft(key, 0, body, map[string]string{LinkHeader: string(link)})); err == nil {
		err = a.Spool.Append(batch)
	}
	if errors.Is(err, spool.ErrFull) && overdraw {
		err = a.Spool.Overdraw(batch)
	}
	if err == nil {
		t.Stored(ref)
		t.written = log.Written()
	}
	return ref, t.written, err
}

// Recall finds the last record that an earlier run wrote to each audit topic. Call it before the spool can delete those records.
func (a *Audit) Recall(topics *topology.Topology) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, topic := range topics.Topics() {
		if topic.Class != topology.Audit {
			continue
		}
		if _, err := a.load(a.Spool.Log(topic.Name)); err != nil {
			return fmt.Errorf("find the last audit record of %s: %w", topic.Name, err)
		}
	}
	return nil
}

func (a *Audit) load(log *spool.Log) (*auditLog, error) {
	if t := a.logs[log.Topic()]; t != nil {
		return t, nil
	}
	t := &auditLog{}
	if err := a.Bookmarks.Load("chain."+log.Topic(), &t.Tip); err != nil {
		return nil, err
	}
	t.saved = t.Last
	// After a crash, the spool is ahead of the bookmark.
	for reader := log.NewReader(log.Oldest()); reader.Position() < log.Synced(); {
		entries, err := reader.Next()
		if err != nil {
			return nil, err
		}
		if last := len(entries) - 1; last >= 0 {
			t.Last = cmp.Or(refOf(log.Topic(), &entries[last]), t.Last)
		}
	}
	if a.logs == nil {
		a.logs = map[string]*auditLog{}
	}
	a.logs[log.Topic()] = t
	return t, nil
}

func refOf(topic string, entry *spool.Entry) *Ref {
	var headers map[string]string
	var link Link
	if json.Unmarshal(entry.Meta, &headers) != nil || json.Unmarshal([]byte(headers[LinkHeader]), &link) != nil {
		return nil
	}
	return &Ref{link.Chain, link.Position, hex.EncodeToString(hashOf(topic, entry.Key, []byte(headers[LinkHeader]), entry.Value))}
}

// Save notes each topic's last durable record, for a later run to cite.
func (a *Audit) Save() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	for topic, t := range a.logs {
		if t.saved == t.Last || a.Spool.Log(topic).Synced() < t.written {
			continue
		}
		if err := a.Bookmarks.Save("chain."+topic, &t.Tip); err != nil {
			return err
		}
		t.saved = t.Last
	}
	return nil
}
