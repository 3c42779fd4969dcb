// Package coldstore keeps the cold tier's files: whole or absent, and never replaced.
package coldstore

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/ingestd/ingestd/internal/disk"
)

// stagingFolder is outside every topic's folder, so that no reader's pattern matches an unfinished file.
const stagingFolder = ".staging"

// ErrExists means that another writer took the name first.
var ErrExists = fs.ErrExist

// Folder is a store on a file system. Names are relative, with forward slashes.
type Folder struct {
	fs          disk.FS
	root, owner string
}

// NewFolder returns the store at root. Owner tells apart the daemons that share it.
func NewFolder(fsys disk.FS, root, owner string) *Folder { return &Folder{fsys, root, owner + "-"} }

func (f *Folder) path(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

// List returns the entries of a folder in the store, by name; none if it does not exist.
func (f *Folder) List(folder string) ([]disk.Entry, error) {
	entries, err := f.fs.List(f.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// Open opens a file for reading.
func (f *Folder) Open(name string) (disk.File, error) { return f.fs.Open(f.path(name)) }

// Sync makes a folder's names durable. A file that a killed writer left is visible before it is that.
func (f *Folder) Sync(folder string) error { return f.fs.SyncFolder(f.path(folder)) }

// Sweep removes what this owner left unfinished. No upload of its own may be under way.
func (f *Folder) Sweep() error {
	entries, err := f.List(stagingFolder)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name, f.owner) {
			err = errors.Join(err, f.fs.Remove(f.path(path.Join(stagingFolder, entry.Name))))
		}
	}
	return err
}

// Upload is a file that no reader sees yet.
type Upload struct {
	*bufio.Writer
	store  *Folder
	file   disk.File
	staged string
}

// NewUpload starts a file. The caller must Close it.
func (f *Folder) NewUpload() (*Upload, error) {
	if err := disk.MakeFolder(f.fs, f.path(stagingFolder)); err != nil {
		return nil, err
	}
	staged := f.path(path.Join(stagingFolder, f.owner+rand.Text()))
	file, err := f.fs.Create(staged)
	if err != nil {
		return nil, err
	}
	return &Upload{bufio.NewWriterSize(io.NewOffsetWriter(file, 0), 256<<10), f, file, staged}, nil
}

// Commit durably gives the file its name, or returns ErrExists.
func (u *Upload) Commit(name string) error {
	target := u.store.path(name)
	if err := errors.Join(u.Flush(), u.file.Sync()); err != nil {
		return fmt.Errorf("write %s: %w", target, err)
	}
	if err := disk.MakeFolder(u.store.fs, filepath.Dir(target)); err != nil {
		return err
	}
	// A rename would replace a file of that name; a link fails.
	if err := u.store.fs.Link(u.staged, target); err != nil {
		return err
	}
	return u.store.fs.SyncFolder(filepath.Dir(target))
}

// Close removes the staged name. A committed file stays.
func (u *Upload) Close() error { return errors.Join(u.file.Close(), u.store.fs.Remove(u.staged)) }
