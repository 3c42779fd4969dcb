// Package idempotency remembers which requests were stored, by their Idempotency-Key.
//
// A receipt goes into the spool in one write with its samples, and then into the topic's book, which outlasts the spool.
package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/spool"
)

// Kept is how many of a topic's latest receipts are sure to be remembered.
const Kept = 100_000

const (
	bookHeader = "INGKEYS1"
	size       = 32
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

func decode(stored []byte) Receipt {
	return Receipt{[16]byte(stored), [8]byte(stored[16:]), le.Uint32(stored[24:]), le.Uint32(stored[28:])}
}

// Books is the receipts of every topic. It is safe for concurrent use.
type Books struct {
	folder string
	mu     sync.Mutex
	books  map[string]*Book
}

// Open reads the books in a folder, and adds what a crash left in the spool alone. Nothing else may use the spool yet.
func Open(folder string, s *spool.Spool) (*Books, error) {
	b := &Books{folder: folder, books: map[string]*Book{}}
	if err := disk.MakeFolder(disk.OS, folder); err != nil { // also with no book, since a backup copies it
		return nil, err
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.keys"))
	for _, file := range files {
		topic := strings.TrimSuffix(filepath.Base(file), ".keys")
		if b.books[topic], err = openBook(file, s.Log(topic)); err != nil {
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
		book := newBook(filepath.Join(b.folder, topic+".keys"))
		// It exists before the spool has any receipt, and so tells a start where to look for them.
		if err := book.write(nil); err != nil {
			return nil, err
		}
		b.books[topic] = book
	}
	return b.books[topic], nil
}
