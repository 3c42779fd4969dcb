package chain

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"sync"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// Audit adds records to audit topics, through the spool. It is safe for concurrent use.
type Audit struct {
	Spool     *spool.Spool
	Bookmarks jsonfile.Folder

	mu     sync.Mutex
	trails map[string]*trail
}

type trail struct {
	Tip
	written spool.Position
	saved   *Ref
}

// Append returns once the record is durable. One that must follow a deed already done may go past the spool's limit.
func (a *Audit) Append(ctx context.Context, topic, key string, body []byte, claims Claims, overdraw bool) (Ref, error) {
	log := a.Spool.Log(topic)
	ref, written, err := a.write(log, key, body, claims, overdraw)
	if err != nil {
		return ref, err
	}
	return ref, log.WaitSynced(context.WithoutCancel(ctx), written)
}

func (a *Audit) write(log *spool.Log, key string, body []byte, claims Claims, overdraw bool) (Ref, spool.Position, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t, err := a.trailOf(log)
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

// Recall finds where an earlier run left a topic, which must happen before the spool lets go of that.
func (a *Audit) Recall(topic string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, err := a.trailOf(a.Spool.Log(topic))
	return err
}

func (a *Audit) trailOf(log *spool.Log) (*trail, error) {
	if t := a.trails[log.Topic()]; t != nil {
		return t, nil
	}
	t := &trail{}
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
	if a.trails == nil {
		a.trails = map[string]*trail{}
	}
	a.trails[log.Topic()] = t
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
	for topic, t := range a.trails {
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
