package kafka

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
)

// EmbeddedPrefix starts the cluster id of every embedded broker.
const EmbeddedPrefix = "ingestd-embedded"

// ErrOtherCluster means that the brokers are not the cluster that the daemon has been using.
var ErrOtherCluster = errors.New("the brokers are another Kafka cluster than before")

const identityBookmark = "cluster"

// Identity remembers which cluster a daemon uses. It is safe for concurrent use.
type Identity struct {
	bookmarks jsonfile.Folder
	mu        sync.Mutex
	id        string
	// unsaved is set while a full disk keeps the id out of the bookmarks.
	unsaved bool
}

// LoadIdentity recalls the cluster from the bookmarks. A daemon without that bookmark takes the first cluster that answers.
func LoadIdentity(bookmarks jsonfile.Folder) (*Identity, error) {
	identity := &Identity{bookmarks: bookmarks}
	return identity, bookmarks.Load(identityBookmark, &identity.id)
}

// ID returns the id of the cluster in use, or "" before any has answered.
func (i *Identity) ID() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.id
}

// Set durably makes a cluster the one in use.
func (i *Identity) Set(id string) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.setLocked(id)
}

func (i *Identity) setLocked(id string) error {
	if err := i.bookmarks.Save(identityBookmark, id); err != nil {
		return fmt.Errorf("note which Kafka cluster is in use: %w", err)
	}
	i.id, i.unsaved = id, false
	return nil
}

// check returns an error if the cluster that answered is not the one in use. A nil Identity accepts every cluster.
func (i *Identity) check(found string) error {
	if i == nil || found == "" {
		return nil
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.id == found && !i.unsaved:
		return nil
	case i.id == found, i.id == "":
		err := i.setLocked(found)
		if disk.Full(err) { // publishing is what frees the disk, so it goes ahead, and the next answer tries again
			i.id, i.unsaved = found, true
			return nil
		}
		return err
	}
	return fmt.Errorf("%w (%s, and not %s), so nothing is published to them or read from them: "+
		"name the old brokers again, or copy their records with `ingestd copy kafka`, or give those up with `ingestd adopt kafka`", ErrOtherCluster, found, i.id)
}

func isEmbedded(clusterID string) bool { return strings.HasPrefix(clusterID, EmbeddedPrefix) }
