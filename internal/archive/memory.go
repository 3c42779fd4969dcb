package archive

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
)

const (
	identityFile = "identity"
	topicPrefix  = "topic."
)

// memory is what a daemon remembers of its archive across restarts. With no folder, it remembers nothing.
type memory struct {
	folder jsonfile.Folder
	mu     sync.Mutex
	known  identity
	topics map[string]topicEnds
}

type identity struct {
	ID string `json:"id,omitempty"`
	// Newest is the file that was most recently found to be new.
	Newest string `json:"newest,omitempty"`
	// Damaged has, by name, the files that a read found fault with.
	Damaged map[string]damage `json:"damaged,omitempty"`
	// Journals has the length of each journal that the store has been asked for.
	Journals map[string]int64 `json:"journals,omitempty"`
}

// topicEnds is how far one topic had come. It does not change once it is in a memory.
type topicEnds struct {
	// Seen is set once the store has been asked for the topic, even if it had nothing.
	Seen       bool          `json:"seen"`
	Partitions map[int32]end `json:"partitions,omitempty"`
	// State is the last copy of a state topic's current state.
	State string `json:"state,omitempty"`
}

// end is a partition's last file.
type end struct {
	Name   string `json:"name"`
	Number int64  `json:"number"`
	Sum    string `json:"sum"`
}

// reachedBy returns nil if a partition has come at least as far as this file, and has no different file under its number.
func (e end) reachedBy(partition *coldindex.Partition) error {
	switch last, same := partition.Last(), partition.File(e.Number); {
	case last == nil || last.Number < e.Number:
		return behind(e.Name)
	case same != nil && same.Unreadable == nil && same.Sum != e.Sum:
		return fmt.Errorf("its %s is not the file that the archive in use has: %s", e.Name, remedy)
	}
	return nil
}

func loadMemory(folder jsonfile.Folder) (*memory, error) {
	m := &memory{folder: folder, topics: map[string]topicEnds{}}
	if folder == "" {
		return m, nil
	}
	names, err := folder.Names()
	for _, name := range names {
		if topic, isTopic := strings.CutPrefix(name, topicPrefix); isTopic {
			var ends topicEnds
			err = errors.Join(err, folder.Load(name, &ends))
			m.topics[topic] = ends
		}
	}
	return m, errors.Join(err, folder.Load(identityFile, &m.known))
}

func (m *memory) identity() identity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.known
}

func (m *memory) ends(topic string) topicEnds {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.topics[topic]
}

func (m *memory) allEnds() map[string]topicEnds {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.topics)
}

// lastFiles returns the name of the last file of every partition, every state and every journal.
func (m *memory) lastFiles() (names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ends := range m.topics {
		names = append(names, ends.State)
		for _, last := range ends.Partitions {
			names = append(names, last.Name)
		}
	}
	for journal, length := range m.known.Journals {
		if length > 0 {
			names = append(names, entryName(journal, length))
		}
	}
	slices.Sort(names) // so that a lasting problem keeps its wording
	return names
}

func (m *memory) setID(id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known.ID == id {
		return nil
	}
	m.known.ID = id
	return m.save(identityFile, m.known)
}

// advance remembers the last file of each partition of a snapshot, if it is later than the one already known.
func (m *memory) advance(snapshot *Snapshot) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	ends, newest := m.topics[snapshot.Topic], ""
	partitions := map[int32]end{}
	maps.Copy(partitions, ends.Partitions)
	for i := range snapshot.Partitions {
		known, had := partitions[snapshot.Partitions[i].Index]
		if last := snapshot.Partitions[i].Last(); last != nil && last.Unreadable == nil && (!had || last.Number > known.Number) {
			partitions[snapshot.Partitions[i].Index], newest = end{last.Name(), last.Number, last.Sum}, last.Name()
		}
	}
	if newest == "" && ends.Seen {
		return nil
	}
	ends.Seen, ends.Partitions = true, partitions
	return m.setLocked(snapshot.Topic, ends, newest)
}

// advanceState notes the last copy of a topic's current state.
func (m *memory) advanceState(topic, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	ends := m.topics[topic]
	if name <= ends.State {
		return nil
	}
	ends.State = name
	return m.setLocked(topic, ends, name)
}

// advanceJournal notes how many entries a journal has in the store.
func (m *memory) advanceJournal(journal string, length int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known, asked := m.known.Journals[journal]; m.folder == "" || asked && known == length {
		return nil
	}
	journals := map[string]int64{}
	maps.Copy(journals, m.known.Journals)
	if journals[journal], m.known.Journals = length, journals; length > 0 {
		m.known.Newest = entryName(journal, length)
	}
	return m.save(identityFile, m.known)
}

func (m *memory) setLocked(topic string, ends topicEnds, newest string) error {
	if m.folder == "" {
		return nil
	}
	m.topics[topic] = ends
	err := m.save(topicPrefix+topic, ends)
	if newest != "" {
		m.known.Newest = newest
		err = errors.Join(err, m.save(identityFile, m.known))
	}
	return err
}

// save ignores a full disk: the copy in memory still guards this process, and reads must not fail for lack of space.
func (m *memory) save(name string, value any) error {
	if m.folder == "" {
		return nil
	}
	if err := m.folder.Save(name, value); !disk.Full(err) {
		return err
	}
	return nil
}

func (m *memory) erase() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.known, m.topics = identity{}, map[string]topicEnds{}
	return os.RemoveAll(string(m.folder))
}
