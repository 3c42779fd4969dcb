package archive

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
)

// damage is a fault that a read found in a file.
type damage struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Number    int64  `json:"number"`
	Group     int    `json:"group"`
	Problem   string `json:"problem"`
}

// NoteDamage records that a file, or one of its row groups, could not be read. RecheckDamage clears the record.
func (a *Archive) NoteDamage(ref coldfile.Ref, group int, problem error) {
	a.memory.setDamage(ref.Name(), &damage{ref.Topic, ref.Partition, ref.Number, group, problem.Error()})
}

// Damage returns what is wrong with each file that is known to be unreadable.
func (a *Archive) Damage() (problems []error) {
	found := map[string]error{}
	for name, fault := range a.memory.identity().Damaged {
		found[name] = errors.New(fault.Problem)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, snapshot := range a.latest {
		for _, partition := range snapshot.Partitions {
			for _, file := range partition.Unreadable {
				found[file.Name()] = file.Unreadable
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		problems = append(problems, found[name])
	}
	return problems
}

// RecheckDamage forgets the faults of files that have been restored or removed.
func (a *Archive) RecheckDamage(ctx context.Context) {
	for name, fault := range a.memory.identity().Damaged {
		if err := a.verify(ctx, fault); (err == nil || errors.Is(err, fs.ErrNotExist)) && a.Away() == nil {
			a.memory.setDamage(name, nil)
			a.Snapshot(ctx, fault.Topic, true)
		}
	}
	a.mu.Lock()
	snapshots := slices.Collect(maps.Values(a.latest))
	a.mu.Unlock()
	for _, snapshot := range snapshots {
		if slices.ContainsFunc(snapshot.Partitions, func(p coldindex.Partition) bool { return len(p.Unreadable) > 0 }) {
			a.Snapshot(ctx, snapshot.Topic, true)
		}
	}
}

func (a *Archive) verify(ctx context.Context, fault damage) (err error) {
	ref := coldfile.Ref{Topic: fault.Topic, Partition: fault.Partition, Number: fault.Number}
	if ref.Size, err = a.Store.Size(ctx, ref.Name()); err != nil {
		return err
	}
	file, err := coldfile.Open(ctx, a.Store, ref)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Verify(fault.Group)
}

// setDamage records or clears a file's fault. It replaces the map, since readers may still hold the old one.
func (m *memory) setDamage(name string, fault *damage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	damaged := map[string]damage{}
	maps.Copy(damaged, m.known.Damaged)
	if delete(damaged, name); fault != nil {
		damaged[name] = *fault
	}
	m.known.Damaged = damaged
	_ = m.save(identityFile, m.known) // the next read that needs the file finds the fault again
}

// KnownDamaged reports whether a read has found fault with a file.
func (a *Archive) KnownDamaged(ref coldfile.Ref) bool {
	_, damaged := a.memory.identity().Damaged[ref.Name()]
	return damaged
}
