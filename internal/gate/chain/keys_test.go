package chain

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestOwnKeyIsMadeOnceAndIsPrivate(t *testing.T) {
	own := OwnKeys(t.TempDir())
	name := own.pairName()
	testenv.Must(t, os.WriteFile(name+".new.key", []byte("half a key that a crash left"), 0o600))
	made, err := own.Signer("")
	testenv.Must(t, err)
	again, err := own.Signer("")
	testenv.Must(t, err)
	public, err := ReadPublicKey(name + ".pub")
	testenv.Must(t, err)
	if !made.Key.Equal(again.Key) || !public.Equal(made.Public()) {
		t.Error("the keys are not one pair")
	}
	if info, err := os.Stat(name + ".key"); err != nil || info.Mode().Perm()&0o077 != 0 {
		t.Errorf("others may read the private key: %v, %v", info, err)
	}
}

func TestALostKeyIsNotReplacedUntilItIsRotated(t *testing.T) {
	for _, lost := range [][]string{{"chain.key"}, {"chain.key", "chain.pub"}, {"chain.key", "keys"}} {
		own := OwnKeys(t.TempDir())
		first, err := own.Signer("")
		testenv.Must(t, err)
		for _, name := range lost {
			testenv.Must(t, os.RemoveAll(filepath.Join(string(own), name)))
		}
		if without, err := own.Signer(""); err != nil || without.Lost == nil || without.Key != nil {
			t.Fatalf("without %v: got %+v and %v", lost, without, err)
		}
		_, err = own.Rotate()
		testenv.Must(t, err)
		second, err := own.Signer("")
		testenv.Must(t, errors.Join(err, second.Lost))
		if known, err := own.Public(); err != nil || len(known) != 2 || known[KeyID(first.Public())] == nil || known[KeyID(second.Public())] == nil {
			t.Errorf("without %v: the daemon knows the keys %v, %v", lost, known, err)
		}
	}
}

func TestADamagedKeyIsNeitherReplacedNorQuoted(t *testing.T) {
	own := OwnKeys(t.TempDir())
	testenv.Must(t, os.WriteFile(own.pairName()+".key", []byte("hush"), 0o600))
	_, err := own.Signer("")
	if err == nil || !strings.Contains(err.Error(), own.pairName()+".key is not an Ed25519 private key") || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
}

func TestGenerateKeysReplacesNeitherHalfOfAPair(t *testing.T) {
	for _, extension := range []string{".key", ".pub"} {
		name := filepath.Join(t.TempDir(), "gating")
		testenv.Must(t, os.WriteFile(name+extension, []byte("in use"), 0o600))
		err := GenerateKeys(name)
		kept, _ := os.ReadFile(name + extension)
		files, _ := filepath.Glob(name + "*")
		if !errors.Is(err, fs.ErrExist) || string(kept) != "in use" || len(files) != 1 {
			t.Errorf("with a %s: got %v, and the files %v", extension, err, files)
		}
	}
}

func TestAKeyMayStartWithAByteOrderMark(t *testing.T) {
	name := filepath.Join(t.TempDir(), "gating")
	testenv.Must(t, GenerateKeys(name))
	key, err := ReadPrivateKey(name + ".key")
	testenv.Must(t, err)
	text, err := os.ReadFile(name + ".pub")
	testenv.Must(t, errors.Join(err, os.WriteFile(name+".pub", append([]byte("\uFEFF"), text...), 0o600)))
	if public, err := ReadPublicKey(name + ".pub"); err != nil || !public.Equal(key.Public()) {
		t.Errorf("got %x and %v", public, err)
	}
}
