package coldstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// stagingFolder is outside every topic's folder, so that no reader's pattern matches an unfinished file.
const stagingFolder = ".staging"

// Folder is a store on a file system.
type Folder struct {
	fs          disk.FS
	root, owner string
}

// NewFolder returns the store at root. Owner tells apart the daemons that share it.
func NewFolder(fsys disk.FS, root, owner string) *Folder { return &Folder{fsys, root, owner + "-"} }

func (f *Folder) path(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

// List implements Store.
func (f *Folder) List(_ context.Context, folder, after string) ([]disk.Entry, error) {
	return f.list(folder, after)
}

func (f *Folder) list(folder, after string) ([]disk.Entry, error) {
	entries, err := f.fs.List(f.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(entries, func(e disk.Entry) bool { return e.Name <= after }), err
}

// Size implements Store.
func (f *Folder) Size(_ context.Context, name string) (int64, error) { return f.fs.Size(f.path(name)) }

// Open implements Store.
func (f *Folder) Open(_ context.Context, name string, _ int64) (File, error) {
	return f.fs.Open(f.path(name))
}

// Remove implements Store.
func (f *Folder) Remove(_ context.Context, name string) error {
	if err := f.fs.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f.Sync(path.Dir(name))
}

// Sync implements Store.
func (f *Folder) Sync(folder string) error { return f.fs.SyncFolder(f.path(folder)) }

// Sweep implements Store.
func (f *Folder) Sweep() error {
	entries, err := f.list(stagingFolder, "")
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name, f.owner) {
			err = errors.Join(err, f.fs.Remove(f.path(path.Join(stagingFolder, entry.Name))))
		}
	}
	return err
}

type folderUpload struct {
	disk.Stream
	store  *Folder
	staged string
}

// NewUpload implements Store.
func (f *Folder) NewUpload() (Upload, error) {
	if err := disk.MakeFolder(f.fs, f.path(stagingFolder)); err != nil {
		return nil, err
	}
	staged := f.path(path.Join(stagingFolder, f.owner+rand.Text()))
	file, err := f.fs.Create(staged)
	if err != nil {
		return nil, err
	}
	return &folderUpload{disk.Stream{File: file}, f, staged}, nil
}

func (u *folderUpload) Commit(_ context.Context, name string) error {
	target := u.store.path(name)
	if err := u.Finish(); err != nil {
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

func (u *folderUpload) Close() error { return errors.Join(u.File.Close(), u.store.fs.Remove(u.staged)) }
