// Package idempotency remembers which requests were stored, by their Idempotency-Key.
//
// A receipt goes into the spool in one write with its samples, and then into the topic's book, which outlasts the spool.
package idempotency

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/spool"
)

// Kept is how many of a topic's latest receipts are sure to be remembered.
const Kept = 100_000

const (
	bookHeader = "INGKEYS1"
	size       = 32
	// receiptBytes is what a receipt takes in memory.
	receiptBytes = 128
)

var le = binary.LittleEndian

// Receipt is a request that was stored.
type Receipt struct {
	Key  [16]byte
	Body [8]byte
	// Rows is the number of its last row, and Refused counts its dead letters.
	Rows, Refused uint32
}

// For returns the receipt of a request.
func For(key string, body []byte) Receipt {
	keyHash, bodyHash := sha256.Sum256([]byte(key)), sha256.Sum256(body)
	return Receipt{Key: [16]byte(keyHash[:]), Body: [8]byte(bodyHash[:])}
}

// Bytes returns the receipt as it is stored.
func (r Receipt) Bytes() []byte {
	return le.AppendUint32(le.AppendUint32(slices.Concat(r.Key[:], r.Body[:]), r.Rows), r.Refused)
}

// Books is the receipts of every topic. It is safe for concurrent use.
type Books struct {
	folder string
	budget *memory.Budget
	mu     sync.Mutex
	books  map[string]*Book
}

// Open reads the books in a folder, and adds what a crash left in the spool alone. Nothing else may use the spool yet.
func Open(folder string, s *spool.Spool, budget *memory.Budget) (*Books, error) {
	b := &Books{folder: folder, budget: budget, books: map[string]*Book{}}
	files, err := filepath.Glob(filepath.Join(folder, "*.keys"))
	for _, file := range files {
		topic := strings.TrimSuffix(filepath.Base(file), ".keys")
		if b.books[topic], err = b.openBook(file, s.Log(topic)); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	return b, err
}

// Book returns a topic's book.
func (b *Books) Book(topic string) (*Book, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.books[topic] == nil {
		book := b.newBook(filepath.Join(b.folder, topic+".keys"))
		// It exists before the spool has any receipt, and so tells a start where to look for them.
		if err := errors.Join(disk.MakeFolder(disk.OS, b.folder), book.rewrite()); err != nil {
			return nil, err
		}
		b.books[topic] = book
	}
	return b.books[topic], nil
}

// Book is the receipts of one topic.
type Book struct {
	path    string
	mu      sync.Mutex
	order   []Receipt
	byKey   map[[16]byte]Receipt
	claimed map[[16]byte]chan struct{}
	saved   int
	hold    *memory.Hold
}

func (b *Books) newBook(path string) *Book {
	return &Book{path: path, hold: b.budget.Lasting(memory.State), byKey: map[[16]byte]Receipt{}, claimed: map[[16]byte]chan struct{}{}}
}

func (b *Books) openBook(path string, log *spool.Log) (*Book, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, known := bytes.CutPrefix(data, []byte(bookHeader))
	if !known {
		return nil, errors.New("it is damaged, or of a newer format: run a newer ingestd, or remove it to go on without it")
	}
	recovered, err := log.RecoverReceipts()
	if err != nil {
		return nil, err
	}
	book := b.newBook(path)
	for _, stored := range append(slices.Collect(slices.Chunk(data, size)), recovered...) {
		if len(stored) == size {
			book.note(Receipt{[16]byte(stored), [8]byte(stored[16:]), le.Uint32(stored[24:]), le.Uint32(stored[28:])})
		}
	}
	return book, book.rewrite()
}

func (b *Book) note(r Receipt) {
	if _, known := b.byKey[r.Key]; !known {
		b.order, b.byKey[r.Key] = append(b.order, r), r
		b.hold.Resize(receiptBytes * int64(len(b.order)))
	}
}

func (b *Book) rewrite() error {
	for ; len(b.order) > Kept; b.order = b.order[1:] {
		delete(b.byKey, b.order[0].Key)
	}
	data := []byte(bookHeader)
	for _, r := range b.order {
		data = append(data, r.Bytes()...)
	}
	err := disk.WriteFile(disk.OS, b.path, data)
	b.saved = len(b.order)
	if err != nil {
		b.saved = -1
	}
	return err
}

// Claim returns the receipt of an earlier request with the same key. If there is none, it keeps others of that key waiting until release.
func (b *Book) Claim(ctx context.Context, r Receipt) (earlier *Receipt, release func(), err error) {
	for {
		b.mu.Lock()
		stored, known := b.byKey[r.Key]
		busy := b.claimed[r.Key]
		if busy == nil && !known {
			b.claimed[r.Key] = make(chan struct{})
		}
		b.mu.Unlock()
		switch {
		case known:
			return &stored, func() {}, nil
		case busy == nil:
			return nil, func() { b.release(r) }, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
}

func (b *Book) release(r Receipt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.claimed[r.Key])
	delete(b.claimed, r.Key)
}

// Add durably keeps the receipt of a request whose samples are durable. After an error it is still known until a restart.
func (b *Book) Add(r Receipt) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.note(r)
	if b.saved != len(b.order)-1 || len(b.order) > Kept+Kept/4 {
		return b.rewrite()
	}
	file, err := os.OpenFile(b.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(r.Bytes())
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		b.saved++
	}
	return err
}
