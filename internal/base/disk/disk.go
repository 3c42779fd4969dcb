// Package disk is the file system as the spool and the folder store see it, so
// that tests can swap in one that loses power.
package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// File is an open file. Written bytes are durable only after Sync.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
	// Allocate advises that a stretch past the file's end is about to be written. The file's size stays as it is.
	Allocate(offset, size int64)
	// Evict advises that the first bytes of the file need not stay in memory.
	Evict(size int64)
	// ReadDirect and WriteDirect move whole sectors past the page cache. No other call on the file may run beside them.
	ReadDirect(into []byte, offset int64) (int, error)
	WriteDirect(data []byte, offset int64) (int, error)
}

// Entry is one name in a folder.
type Entry struct {
	Name   string
	Size   int64
	Folder bool
}

// FS is a file system. A new, renamed or removed name is durable only after SyncFolder.
type FS interface {
	// Create opens a new or emptied file for reading and writing.
	Create(path string) (File, error)
	Open(path string) (File, error)
	Size(path string) (int64, error)
	Mkdir(path string) error
	// List returns a folder's entries, sorted by name.
	List(folder string) ([]Entry, error)
	Remove(path string) error
	// Cut durably shortens a file.
	Cut(path string, size int64) error
	Rename(from, to string) error
	// Link gives a file a second name, and fails with fs.ErrExist if that is taken.
	Link(from, to string) error
	SyncFolder(folder string) error
	Space(folder string) (free, total int64, err error)
}

// MakeFolder creates a folder and its missing parents, and makes them all durable:
// one that exists may be the unsynced work of a process that was killed.
func MakeFolder(fsys FS, path string) error {
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	if err := MakeFolder(fsys, parent); err != nil {
		return err
	}
	err := fsys.Mkdir(path)
	existed := errors.Is(err, os.ErrExist)
	if err != nil && !existed {
		return err
	}
	// Far up the path are folders that this process may not sync, and then did not write to either.
	err = fsys.SyncFolder(parent)
	if existed && (errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)) {
		return nil
	}
	return err
}

// WriteFile durably replaces a file, so that a crash leaves either the old content or the new.
func WriteFile(fsys FS, path string, data []byte) error {
	staged := path + ".tmp"
	file, err := fsys.Create(staged)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(staged, path); err != nil {
		return err
	}
	return fsys.SyncFolder(filepath.Dir(path))
}

// ReadFile returns a whole small file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	file, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
}

// Unnamed returns a scratch file on a folder's disk, which goes when it is closed or the process ends.
func Unnamed(folder string) (*os.File, error) {
	file, err := os.CreateTemp(folder, ".scratch-*")
	if err == nil {
		err = os.Remove(file.Name())
	}
	return file, err
}

// Full reports whether err means that the disk has no room.
func Full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// ErrLocked means that another process holds a folder.
var ErrLocked = errors.New("in use by another ingestd")

// Lock creates a folder and claims it until the result is closed or the process ends.
func Lock(folder string) (io.Closer, error) {
	if err := MakeFolder(OS, folder); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(folder, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, fmt.Errorf("%s is %w", folder, err)
	}
	return file, nil
}
