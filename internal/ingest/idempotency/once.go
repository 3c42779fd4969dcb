package idempotency

import (
	"cmp"
	"context"

	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/topology"
)

// Repeat is the error for a request whose key came before. Nothing of it is stored.
type Repeat struct {
	// First is the receipt of the request that was stored.
	First Receipt
	// SameBody is false if the key is now used for other samples.
	SameBody bool
}

func (*Repeat) Error() string { return "a request with this key was stored before" }

// StoreOnce calls store, which must read a body into the batch and commit that, unless the key came before.
func (b *Books) StoreOnce(ctx context.Context, topic *topology.Topic, key string, body []byte, batch *ingest.Batch, store func(context.Context) error) error {
	own := For(key, body)
	if earlier, err := b.underFormerName(topic, own); err != nil {
		return err
	} else if earlier != nil {
		return &Repeat{First: *earlier, SameBody: earlier.Body == own.Body}
	}
	book, err := b.Book(topic.Name)
	if err != nil {
		return err
	}
	earlier, release, err := book.Claim(ctx, own)
	if err != nil {
		return err
	}
	defer release()
	if earlier != nil {
		return &Repeat{First: *earlier, SameBody: earlier.Body == own.Body}
	}
	batch.Receipt = func() []byte {
		own.Rows, own.Refused = uint32(batch.Item), uint32(batch.Refused)
		return own.Bytes()
	}
	err = store(context.WithoutCancel(ctx)) // a caller that hangs up must not part its samples from their receipt
	if batch.Durable() {
		return cmp.Or(book.Add(own), err)
	}
	return err
}

// underFormerName finds a request that was stored before its topic was renamed.
func (b *Books) underFormerName(topic *topology.Topic, r Receipt) (earlier *Receipt, err error) {
	for _, former := range topic.Former {
		b.mu.Lock()
		book := b.books[former.Name]
		b.mu.Unlock()
		if book == nil {
			continue
		}
		book.mu.Lock()
		earlier, err = book.find(r.Key)
		book.mu.Unlock()
		if earlier != nil || err != nil {
			break
		}
	}
	return earlier, err
}
