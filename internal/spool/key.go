package spool

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// A spool has a key, from which the proofs in its records are made. The last bytes of a source tell whether
// it was drawn under that key. Those of the first release were not, and their records go on having no proof.
const keyName, keySize, markAt = "proof.key", 32, 12

func (s *Spool) loadKey() (err error) {
	path := filepath.Join(s.Folder, keyName)
	if s.key, err = disk.ReadFile(s.FS, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(s.key) == keySize {
		return nil
	}
	s.key = make([]byte, keySize)
	_, _ = rand.Read(s.key) // never fails
	return disk.WriteFile(s.FS, path, s.key)
}

func (s *Spool) marked(source Source) Source {
	mark := hmac.New(sha256.New, s.key)
	mark.Write(source[:markAt])
	copy(source[markAt:], mark.Sum(nil))
	return source
}

// ProofKey returns the key for the proofs of a source's records, or nil if they have none.
func (l *Log) ProofKey(source Source) []byte {
	if l.spool.marked(source) != source {
		return nil
	}
	return l.spool.key
}
