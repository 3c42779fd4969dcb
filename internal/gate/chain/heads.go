package chain

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// head says that a topic had some records at some time. A chain alone cannot show that its tail was cut.
type head struct {
	Version int    `json:"version"`
	Topic   string `json:"topic"`
	Time    string `json:"time"`
	Records []Ref  `json:"records"`
}

type signedHead struct {
	Head      string `json:"head"`
	Signer    string `json:"signer"`
	Signature []byte `json:"signature"`
}

func (h *signedHead) digest() []byte { return digest([]byte("ingestd-head"), []byte(h.Head)) }

func headsFolder(topic string) string { return path.Join(topic, "heads") }

// Keeper puts signed heads in the cold store, which Kafka's administrators cannot change.
type Keeper struct {
	Cluster   *kafka.Cluster
	Store     coldstore.Store
	Bookmarks jsonfile.Folder
	Signer    *Signer
	Trusted   Trusted
}

// Keep writes a head with the last record of each chain that has grown in Kafka, if any has.
func (k *Keeper) Keep(ctx context.Context, topic string) error {
	partitions, err := k.Cluster.Partitions(ctx, topic)
	if err != nil {
		return err
	}
	var last record.Place
	if err := k.Bookmarks.Load("head."+topic, &last); err != nil {
		return err
	}
	partition, from := &partitions[0], last.Offset+1
	if held, err := last.Holds(ctx, k.Cluster, partition); err != nil {
		return err
	} else if !held {
		from = 0
	}
	grown := map[string]Ref{}
	_, err = k.Cluster.Scan(ctx, partition, max(from, partition.Start), func(r *kgo.Record) error {
		if s, err := k.Trusted.check(topic, r); err == nil && s.Position >= grown[s.Chain].Position {
			grown[s.Chain] = s.ref
		}
		last = record.PlaceOf(partition, r)
		return nil
	})
	if err != nil || len(grown) == 0 {
		return err
	}
	if err := k.write(ctx, topic, slices.Collect(maps.Values(grown))); err != nil {
		return err
	}
	return k.Bookmarks.Save("head."+topic, last)
}

func (k *Keeper) write(ctx context.Context, topic string, records []Ref) error {
	now := time.Now().UnixNano()
	text, _ := json.Marshal(head{Version, topic, block.FormatTime(now), records}) // it holds only text and numbers
	file := signedHead{Head: string(text), Signer: KeyID(k.Signer.Public())}
	file.Signature = ed25519.Sign(k.Signer.Key, file.digest())
	content, _ := json.Marshal(file) // likewise
	return coldstore.Put(ctx, k.Store, path.Join(headsFolder(topic), fmt.Sprintf("%d-%s.json", now, file.Signer)), append(content, '\n'))
}

// readHeads visits each head of a topic, or what is wrong with its file.
func readHeads(ctx context.Context, store coldstore.Store, trusted Trusted, topic string, visit func(name string, h *head, problem error)) error {
	entries, err := store.List(ctx, headsFolder(topic), "")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name, ".json") {
			continue
		}
		name := path.Join(headsFolder(topic), entry.Name)
		content, err := coldstore.Get(ctx, store, name, entry.Size)
		if err != nil {
			return err
		}
		var file signedHead
		var h head
		switch err := json.Unmarshal(content, &file); {
		case err != nil || trusted[file.Signer] == nil || !ed25519.Verify(trusted[file.Signer], file.digest(), file.Signature):
			visit(name, nil, fmt.Errorf("%w: it is not a head that a trusted key signed", errChanged))
		case json.Unmarshal([]byte(file.Head), &h) != nil || h.Version > Version:
			visit(name, nil, fmt.Errorf("its format is not known: %w", formatversion.ErrNewer))
		case h.Topic != topic:
			visit(name, nil, fmt.Errorf("%w: it was signed for %s", errCopied, h.Topic))
		default:
			visit(name, &h, nil)
		}
	}
	return nil
}
