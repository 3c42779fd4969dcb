// Package coldstore keeps the cold tier's files: whole or absent, and never replaced.
package coldstore

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// ErrExists means that another writer took the name first.
var ErrExists = fs.ErrExist

// Store is a folder or a bucket. Names are relative, with forward slashes.
type Store interface {
	// List returns the entries of a folder that sort after a name, in order; none if it does not exist.
	List(ctx context.Context, folder, after string) ([]disk.Entry, error)
	// Size returns the size of a file, or fs.ErrNotExist.
	Size(ctx context.Context, name string) (int64, error)
	// Open opens a file of a known size. Reading it ends with ctx.
	Open(ctx context.Context, name string, size int64) (File, error)
	// NewUpload starts a file. The caller must Close it.
	NewUpload() (Upload, error)
	// Remove durably deletes a file, if it is there.
	Remove(ctx context.Context, name string) error
	// Sync makes a folder's names durable. A file that a killed writer left can be visible before it is durable.
	Sync(folder string) error
	// Sweep removes this daemon's unfinished uploads. The daemon must have no upload under way.
	Sweep() error
}

// File is open for reading, by one goroutine.
type File interface {
	io.ReaderAt
	io.Closer
}

// Upload is a file that no reader sees yet.
type Upload interface {
	io.Writer
	// Commit durably gives the file its name, or returns ErrExists.
	Commit(ctx context.Context, name string) error
	// Close frees what is staged. A committed file stays.
	Close() error
}

// Location says where a store is. It sets either Folder or S3.Bucket.
type Location struct {
	Folder string
	S3     S3Options
}

func (l *Location) String() string {
	if l.Folder != "" {
		return l.Folder
	}
	return strings.TrimSuffix("s3://"+l.S3.Bucket+"/"+l.S3.Prefix, "/")
}

// Open returns the store without contacting it. Owner tells apart the daemons that share a folder, and scratch is a local
// folder for uploads to S3.
func (l *Location) Open(owner, scratch string) (Store, error) {
	if l.Folder != "" {
		return NewFolder(disk.OS, l.Folder, owner), nil
	}
	return newS3(&l.S3, scratch)
}

// Put writes a small file.
func Put(ctx context.Context, store Store, name string, content []byte) error {
	upload, err := store.NewUpload()
	if err != nil {
		return err
	}
	defer upload.Close()
	if _, err := upload.Write(content); err != nil {
		return err
	}
	return upload.Commit(ctx, name)
}

// Get reads a small file.
func Get(ctx context.Context, store Store, name string, size int64) ([]byte, error) {
	const largest = 16 << 20
	file, err := store.Open(ctx, name, size)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, min(size, largest)))
}

// IDName is the file that holds a store's id.
const IDName = ".archive-id"

// ReadID returns the random name that the first writer gave to a store, or "" if it has none.
func ReadID(ctx context.Context, store Store) (string, error) {
	size, err := store.Size(ctx, IDName)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	id, err := Get(ctx, store, IDName, size)
	return strings.TrimSpace(string(id)), err
}

// ID is like ReadID, but first gives the store an id if it has none.
func ID(ctx context.Context, store Store) (string, error) {
	if id, err := ReadID(ctx, store); id != "" || err != nil {
		return id, err
	}
	if err := Put(ctx, store, IDName, []byte(strings.ToLower(rand.Text()[:10]))); err != nil && !errors.Is(err, ErrExists) {
		return "", err
	}
	return ReadID(ctx, store)
}

// Private reports whether a name belongs to the store's own workings, and not to the archive in it.
func Private(name string) bool { return name == stagingFolder || name == probeName }
