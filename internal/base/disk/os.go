package disk

import (
	"errors"
	"os"
	"syscall"
)

// OS is the host's file system.
var OS FS = osFS{}

type osFS struct{}

type osFile struct{ *os.File }

func opened(file *os.File, err error) (File, error) { return osFile{file}, err }

func (osFS) Create(path string) (File, error) { return opened(os.Create(path)) }
func (osFS) Open(path string) (File, error)   { return opened(os.Open(path)) }
func (osFS) Mkdir(path string) error          { return os.Mkdir(path, 0o777) }
func (osFS) Remove(path string) error         { return os.Remove(path) }
func (osFS) Rename(from, to string) error     { return os.Rename(from, to) }
func (osFS) Link(from, to string) error       { return os.Link(from, to) }

func (osFS) List(folder string) ([]Entry, error) {
	found, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(found))
	for _, entry := range found {
		info, err := entry.Info()
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{entry.Name(), info.Size(), entry.IsDir()})
	}
	return entries, nil
}

func (osFS) Cut(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Sync(), file.Close())
}

func (osFS) SyncFolder(folder string) error {
	file, err := os.Open(folder)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (osFS) Space(folder string) (free, total int64, err error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(folder, &stat); err != nil {
		return 0, 0, &os.PathError{Op: "statfs", Path: folder, Err: err}
	}
	return int64(stat.Bavail * uint64(stat.Bsize)), int64(stat.Blocks * uint64(stat.Bsize)), nil
}

func (osFS) Size(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
