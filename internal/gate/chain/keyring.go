package chain

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"maps"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
)

// KeysFolder is the folder of the cold store that has the public key of each daemon that has signed for a machine of that archive.
const KeysFolder = ".keys"

// Keyring is the keys whose signatures a running daemon believes. It is safe for concurrent use.
type Keyring struct {
	Archive *archive.Archive
	// Listed is chain.trusted_keys. Without any, the daemon believes those that share its archive.
	Listed Trusted
	// Own has every key that the daemon has had.
	Own Trusted

	exchanging sync.Mutex
	inArchive  atomic.Pointer[Trusted]
}

// Trusted returns the keys, as of the last Exchange.
func (k *Keyring) Trusted() Trusted {
	trusted := Trusted{}
	if others := k.inArchive.Load(); others != nil && len(k.Listed) == 0 {
		maps.Copy(trusted, *others)
	}
	maps.Copy(trusted, k.Listed)
	maps.Copy(trusted, k.Own)
	return trusted
}

// Unlisted reports whether a key is that of a daemon of the archive, and yet one that `ingestd verify` refuses under this daemon's config.
func (k *Keyring) Unlisted(id string) bool {
	others := k.inArchive.Load()
	return others != nil && (*others)[id] != nil && k.Listed[id] == nil && (len(k.Listed) > 0 || k.Own[id] == nil)
}

// Exchange gives the archive the daemon's own keys, if it signs anything, and learns those of the others.
func (k *Keyring) Exchange(ctx context.Context, signs bool) error {
	k.exchanging.Lock()
	defer k.exchanging.Unlock()
	if err := k.Archive.Check(ctx); err != nil {
		return err
	}
	found, err := ArchivedKeys(ctx, k.Archive.Store, *cmp.Or(k.inArchive.Load(), new(Trusted)))
	if err != nil {
		return err
	}
	defer k.inArchive.Store(&found)
	for id, key := range k.Own {
		if !signs || found[id] != nil {
			continue
		} else if err := k.Archive.Put(ctx, keyFile(id), publicPEM(key)); err != nil && !errors.Is(err, coldstore.ErrExists) {
			return err
		}
		found[id] = key
	}
	return nil
}

func keyFile(id string) string { return path.Join(KeysFolder, id+".pub") }

// ArchivedKeys returns the keys in a store. It does not read those again that are known.
func ArchivedKeys(ctx context.Context, store coldstore.Store, known Trusted) (Trusted, error) {
	entries, err := store.List(ctx, KeysFolder, "")
	if err != nil {
		return nil, err
	}
	found := Trusted{}
	for _, entry := range entries {
		key := known[strings.TrimSuffix(entry.Name, ".pub")]
		if key == nil && !entry.Folder {
			text, err := coldstore.Get(ctx, store, path.Join(KeysFolder, entry.Name), entry.Size)
			if err != nil {
				return nil, err
			}
			parsed, _ := jwt.ParseEdPublicKeyFromPEM(text) // any other file is passed over
			key, _ = parsed.(ed25519.PublicKey)
		}
		if key != nil {
			found[KeyID(key)] = key
		}
	}
	return found, nil
}
