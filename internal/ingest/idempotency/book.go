package idempotency

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/spool"
)

// Book is the receipts of one topic. They stay in its file, since thousands of topics may each have megabytes of them.
// Searching that takes less time than the sync of a request.
type Book struct {
	path string
	mu   sync.Mutex
	// saved counts the receipts in the file, and unsaved has those that could not be added to it.
	saved   int
	unsaved []Receipt
	claimed map[[16]byte]chan struct{}
}

func newBook(path string) *Book { return &Book{path: path, claimed: map[[16]byte]chan struct{}{}} }

func openBook(path string, log *spool.Log) (*Book, error) {
	book := newBook(path)
	stored, err := book.read()
	if err != nil {
		return nil, err
	}
	recovered, err := log.RecoverReceipts()
	if err != nil {
		return nil, err
	}
	length := len(stored)
	book.saved = length / size
	stored = stored[:book.saved*size] // a crash may have cut the last one short
	known := map[[16]byte]bool{}
	for i := 0; i < len(stored) && len(recovered) > 0; i += size {
		known[decode(stored[i:]).Key] = true
	}
	for _, receipt := range recovered {
		if len(receipt) == size && !known[decode(receipt).Key] {
			known[decode(receipt).Key], stored = true, append(stored, receipt...)
		}
	}
	if len(stored) == length {
		return book, nil
	}
	return book, book.write(stored)
}

func (b *Book) read() (stored []byte, err error) {
	data, err := os.ReadFile(b.path)
	if err != nil {
		return nil, err
	}
	stored, known := bytes.CutPrefix(data, []byte(bookHeader))
	if !known {
		return nil, errors.New("it is damaged, or of a newer format: run a newer ingestd, or remove it to go on without it")
	}
	return stored, nil
}

// write replaces the file with the latest of some receipts.
func (b *Book) write(stored []byte) error {
	stored = stored[max(len(stored)-Kept*size, 0):]
	if err := disk.WriteFile(disk.OS, b.path, append([]byte(bookHeader), stored...)); err != nil {
		return err
	}
	b.saved, b.unsaved = len(stored)/size, nil
	return nil
}

// find returns the receipt of a key, or nil.
func (b *Book) find(key [16]byte) (*Receipt, error) {
	if at := slices.IndexFunc(b.unsaved, func(r Receipt) bool { return r.Key == key }); at >= 0 {
		return new(b.unsaved[at]), nil
	}
	file, err := os.Open(b.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	const receiptsAtOnce = 1024
	buffer := make([]byte, min(b.saved, receiptsAtOnce)*size)
	for at, end := int64(len(bookHeader)), false; !end && len(buffer) > 0; at += int64(len(buffer)) {
		n, err := file.ReadAt(buffer, at)
		if end = errors.Is(err, io.EOF); err != nil && !end {
			return nil, err
		}
		for stored := buffer[:n]; len(stored) >= size; stored = stored[size:] {
			if [16]byte(stored) == key {
				return new(decode(stored)), nil
			}
		}
	}
	return nil, nil
}

// Claim returns the receipt of an earlier request with the same key. If there is none, it keeps others of that key waiting until release.
func (b *Book) Claim(ctx context.Context, r Receipt) (earlier *Receipt, release func(), err error) {
	for {
		b.mu.Lock()
		earlier, err := b.find(r.Key)
		busy := b.claimed[r.Key]
		if busy == nil && earlier == nil && err == nil {
			b.claimed[r.Key] = make(chan struct{})
		}
		b.mu.Unlock()
		switch {
		case earlier != nil || err != nil:
			return earlier, func() {}, err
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
	if b.unsaved = append(b.unsaved, r); len(b.unsaved) > 1 || b.saved > Kept+Kept/4 {
		return b.rewrite()
	}
	file, err := os.OpenFile(b.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(r.Bytes())
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		b.saved, b.unsaved = b.saved+1, nil
	}
	return err
}

// rewrite drops the oldest receipts, and whatever a failed write has left at the file's end.
func (b *Book) rewrite() error {
	stored, err := b.read()
	if err != nil {
		return err
	}
	stored = stored[:min(b.saved, len(stored)/size)*size]
	for _, r := range b.unsaved {
		stored = append(stored, r.Bytes()...)
	}
	return b.write(stored)
}
