// Package simdisk is a disk for tests. Killing a process leaves the page cache
// intact, so this one forgets unsynced writes itself, tears them, and fails syncs.
// All that it does follows from its seed. It is for one goroutine.
package simdisk

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// ErrDead is the answer to everything once the process is taken to have died.
var ErrDead = errors.New("the process is dead")

// sectorSize is far below a real one, so that small tests still tear their writes.
const sectorSize = 32

// Disk is a file system in memory.
type Disk struct {
	// FaultRate is the chance that a write or a sync fails.
	FaultRate float64

	random *rand.Rand
	root   *node
	life   int // operations left; negative for no end
}

// node is a file or a folder, as the process sees it and as the platter has it.
type node struct {
	data, durableData   []byte
	unsynced            []func(data []byte) []byte
	names, durableNames map[string]*node
}

func newFolder() *node { return &node{names: map[string]*node{}, durableNames: map[string]*node{}} }

// New returns an empty disk.
func New(random *rand.Rand) *Disk { return &Disk{random: random, root: newFolder(), life: -1} }

// Live starts a new process, which dies after that many operations, or never if negative.
func (d *Disk) Live(operations int) { d.life = operations }

// Dead reports whether the process has died.
func (d *Disk) Dead() bool { return d.life == 0 }

// CutPower keeps all that was synced, and any part of the rest.
func (d *Disk) CutPower() { d.lose(d.root) }

func (d *Disk) lose(n *node) {
	for _, change := range n.unsynced {
		if d.random.IntN(4) > 0 {
			n.durableData = change(n.durableData)
		}
	}
	n.data, n.unsynced = bytes.Clone(n.durableData), nil
	if n.names == nil {
		return
	}
	either := maps.Clone(n.durableNames)
	maps.Copy(either, n.names)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if d.random.IntN(2) == 0 {
			n.durableNames[name] = n.names[name]
		}
		if n.durableNames[name] == nil {
			delete(n.durableNames, name)
		} else {
			d.lose(n.durableNames[name])
		}
	}
	n.names = maps.Clone(n.durableNames)
}

func (d *Disk) step() error {
	if d.life == 0 {
		return ErrDead
	}
	d.life--
	return nil
}

func (d *Disk) fault() bool { return d.random.Float64() < d.FaultRate }

func (d *Disk) find(path string) *node {
	if path == "/" {
		return d.root
	} else if parent := d.find(filepath.Dir(path)); parent != nil {
		return parent.names[filepath.Base(path)]
	}
	return nil
}

func (d *Disk) existing(path string) (*node, error) {
	if err := d.step(); err != nil {
		return nil, err
	} else if found := d.find(path); found != nil {
		return found, nil
	}
	return nil, fs.ErrNotExist
}

func (d *Disk) name(path string, n *node, replace bool) error {
	if !replace && d.find(path) != nil {
		return fs.ErrExist
	}
	parent, err := d.existing(filepath.Dir(path))
	if err == nil {
		parent.names[filepath.Base(path)] = n
	}
	return err
}

// Create implements disk.FS.
func (d *Disk) Create(path string) (disk.File, error) {
	if found := d.find(path); found != nil {
		return &file{d, found}, (&file{d, found}).Truncate(0)
	}
	created := &node{}
	return &file{d, created}, d.name(path, created, false)
}

// Open implements disk.FS.
func (d *Disk) Open(path string) (disk.File, error) {
	found, err := d.existing(path)
	return &file{d, found}, err
}

// Size implements disk.FS.
func (d *Disk) Size(path string) (int64, error) {
	content, err := disk.ReadFile(d, path)
	return int64(len(content)), err
}

// Cut implements disk.FS.
func (d *Disk) Cut(path string, size int64) error {
	opened, err := d.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(opened.Truncate(size), opened.Sync())
}

// Mkdir implements disk.FS.
func (d *Disk) Mkdir(path string) error { return d.name(path, newFolder(), false) }

// List implements disk.FS.
func (d *Disk) List(path string) (entries []disk.Entry, err error) {
	folder, err := d.existing(path)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(folder.names)) {
		entries = append(entries, disk.Entry{Name: name, Size: int64(len(folder.names[name].data)), Folder: folder.names[name].names != nil})
	}
	return entries, nil
}

// Remove implements disk.FS.
func (d *Disk) Remove(path string) error {
	_, err := d.existing(path)
	if err == nil {
		delete(d.find(filepath.Dir(path)).names, filepath.Base(path))
	}
	return err
}

// Rename implements disk.FS.
func (d *Disk) Rename(from, to string) error {
	moved, err := d.existing(from)
	if err == nil {
		err = d.name(to, moved, true)
	}
	if err == nil {
		delete(d.find(filepath.Dir(from)).names, filepath.Base(from))
	}
	return err
}

// Link implements disk.FS.
func (d *Disk) Link(from, to string) error {
	linked, err := d.existing(from)
	if err != nil {
		return err
	}
	return d.name(to, linked, false)
}

// SyncFolder implements disk.FS.
func (d *Disk) SyncFolder(path string) error {
	folder, err := d.existing(path)
	if err != nil {
		return err
	} else if d.fault() {
		return syscall.EIO
	}
	folder.durableNames = maps.Clone(folder.names)
	return nil
}

// Space implements disk.FS. The disk never admits to being full before a write fails.
func (*Disk) Space(string) (free, total int64, err error) { return 1 << 40, 1 << 40, nil }

type file struct {
	disk *Disk
	*node
}

func (f *file) change(apply func([]byte) []byte) {
	f.data, f.unsynced = apply(f.data), append(f.unsynced, apply)
}

func resized(data []byte, size int) []byte {
	return append(data[:min(size, len(data))], make([]byte, max(size-len(data), 0))...)
}

func (f *file) WriteAt(data []byte, offset int64) (written int, err error) {
	if f.disk.Dead() {
		return 0, ErrDead
	}
	_ = f.disk.step()
	if f.disk.Dead() {
		data, err = data[:f.disk.random.IntN(len(data)+1)], ErrDead
	} else if f.disk.fault() {
		data, err = data[:f.disk.random.IntN(len(data)+1)], syscall.ENOSPC
	}
	for sector := range slices.Chunk(bytes.Clone(data), sectorSize) {
		at := int(offset) + written
		f.change(func(content []byte) []byte {
			content = resized(content, max(len(content), at+len(sector)))
			copy(content[at:], sector)
			return content
		})
		written += len(sector)
	}
	return written, err
}

func (f *file) ReadAt(into []byte, offset int64) (int, error) {
	if err := f.disk.step(); err != nil {
		return 0, err
	}
	return bytes.NewReader(f.data).ReadAt(into, offset)
}

func (f *file) Truncate(size int64) error {
	err := f.disk.step()
	if err == nil {
		f.change(func(content []byte) []byte { return resized(content, int(size)) })
	}
	return err
}

func (f *file) Allocate(int64, int64) {}

func (f *file) Evict(int64) {}

func (f *file) ReadDirect(into []byte, offset int64) (int, error) { return f.ReadAt(into, offset) }

func (f *file) WriteDirect(data []byte, offset int64) (int, error) { return f.WriteAt(data, offset) }

// Sync fails as Linux does: the pages count as clean, so a second try succeeds and writes nothing.
func (f *file) Sync() error {
	if err := f.disk.step(); err != nil {
		return err
	}
	changes := f.unsynced
	f.unsynced = nil
	if f.disk.fault() {
		return syscall.EIO
	}
	for _, apply := range changes {
		f.durableData = apply(f.durableData)
	}
	return nil
}

func (*file) Close() error { return nil }
