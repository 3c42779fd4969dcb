package chain

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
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

// newHeadFile returns the name and the content of a file with a signed head.
func newHeadFile(signer *Signer, topic string, records []Ref) (name string, content []byte) {
	now := time.Now().UnixNano()
	// Marshalling cannot fail, because a head holds only text and numbers.
	text, _ := json.Marshal(head{Version, topic, block.FormatTime(now), records})
	file := signedHead{Head: string(text), Signer: KeyID(signer.Public())}
	file.Signature = ed25519.Sign(signer.Key, file.digest())
	content, _ = json.Marshal(file)
	return path.Join(headsFolder(topic), fmt.Sprintf("%d-%s.json", now, file.Signer)), append(content, '\n')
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
