package chain

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// OwnKeys is a daemon's data directory. It has the pair that the daemon makes for itself, and
// under keys/ the public half of every key that the daemon has ever had. None of those is ever deleted.
type OwnKeys string

func (o OwnKeys) pairName() string { return filepath.Join(string(o), "chain") }
func (o OwnKeys) folder() string   { return filepath.Join(string(o), "keys") }

// Signer returns one with the key in a file, or with the daemon's own for "". That key is made if the daemon has never had any.
func (o OwnKeys) Signer(file string) (*Signer, error) {
	known, err := o.Public()
	if err != nil {
		return nil, err
	}
	own := file == ""
	if own {
		file = o.pairName() + ".key"
	}
	key, err := ReadPrivateKey(file)
	switch missing := own && errors.Is(err, fs.ErrNotExist); {
	case missing && len(known) > 0:
		return &Signer{Lost: fmt.Errorf("the signing key %s is gone, so no command is issued, and audit records and proposals wait in the spool: "+
			"restore it, or stop the daemon and run `ingestd rotate`; then start it again", file)}, nil
	case missing:
		key, err = o.makePair()
	}
	if err != nil {
		return nil, err
	}
	signer := &Signer{Key: key}
	if err := o.keep(signer.Public()); err != nil || !own {
		return signer, err
	}
	return signer, o.showPublic(signer.Public())
}

// Public returns every public key of the daemon's.
func (o OwnKeys) Public() (Trusted, error) {
	entries, err := os.ReadDir(o.folder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	files, keys := []string{o.pairName() + ".pub"}, Trusted{}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".pub") {
			files = append(files, filepath.Join(o.folder(), entry.Name()))
		}
	}
	for _, file := range files {
		if key, err := ReadPublicKey(file); err == nil {
			keys[KeyID(key)] = key
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return keys, nil
}

// Rotate replaces the daemon's own pair, whether or not its private half is still there, and returns the new public key's file.
func (o OwnKeys) Rotate() (publicFile string, err error) {
	key, err := o.makePair()
	if err != nil {
		return "", err
	}
	return o.pairName() + ".pub", o.showPublic(key.Public().(ed25519.PublicKey))
}

// makePair makes the pair under another name, so that a crash never leaves half of a key in use.
func (o OwnKeys) makePair() (ed25519.PrivateKey, error) {
	staged := o.pairName() + ".new"
	if err := errors.Join(os.RemoveAll(staged+".key"), os.RemoveAll(staged+".pub")); err != nil {
		return nil, err
	} else if err := GenerateKeys(staged); err != nil {
		return nil, err
	} else if err := errors.Join(os.Rename(staged+".key", o.pairName()+".key"), os.Remove(staged+".pub"), disk.OS.SyncFolder(string(o))); err != nil {
		return nil, err
	}
	return ReadPrivateKey(o.pairName() + ".key")
}

func (o OwnKeys) keep(key ed25519.PublicKey) error {
	file := filepath.Join(o.folder(), KeyID(key)+".pub")
	if _, err := os.Stat(file); err == nil {
		return nil
	} else if err := disk.MakeFolder(disk.OS, o.folder()); err != nil {
		return err
	}
	return writePublicKey(file, key)
}

// showPublic puts a key in chain.pub, once it and the one that is there now are both kept.
func (o OwnKeys) showPublic(key ed25519.PublicKey) error {
	file := o.pairName() + ".pub"
	switch shown, err := ReadPublicKey(file); {
	case err == nil && shown.Equal(key):
		return nil
	case err == nil:
		if err := o.keep(shown); err != nil {
			return err
		}
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := o.keep(key); err != nil {
		return err
	}
	return writePublicKey(file, key)
}

func writePublicKey(file string, key ed25519.PublicKey) error {
	if err := disk.WriteFile(disk.OS, file, publicPEM(key)); err != nil {
		return err
	}
	return os.Chmod(file, 0o644)
}
