package chain

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ingestd/ingestd/internal/base/disk"
)

// KeyID names a key by the start of the hash of its 32 bytes.
func KeyID(key ed25519.PublicKey) string {
	hash := sha256.Sum256(key)
	return hex.EncodeToString(hash[:8])
}

// Trusted is public keys by their ids.
type Trusted map[string]ed25519.PublicKey

// Trust returns the set of those keys.
func Trust(keys ...ed25519.PublicKey) Trusted {
	trusted := Trusted{}
	for _, key := range keys {
		trusted[KeyID(key)] = key
	}
	return trusted
}

// GenerateKeys writes a new pair as name.key and name.pub. It replaces neither.
func GenerateKeys(name string) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	privateDER, privateErr := x509.MarshalPKCS8PrivateKey(private)
	publicDER, publicErr := x509.MarshalPKIXPublicKey(public)
	if err := errors.Join(privateErr, publicErr, createPEM(name+".key", "PRIVATE KEY", privateDER, 0o600)); err != nil {
		return err
	}
	if err := createPEM(name+".pub", "PUBLIC KEY", publicDER, 0o644); err != nil {
		return errors.Join(err, os.Remove(name+".key"))
	}
	return disk.OS.SyncFolder(filepath.Dir(name))
}

func createPEM(path, kind string, der []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(pem.Encode(file, &pem.Block{Type: kind, Bytes: der}), file.Sync(), file.Close())
}

func publicPEM(key ed25519.PublicKey) []byte {
	der, _ := x509.MarshalPKIXPublicKey(key) // it takes any key of this type
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

// ReadPrivateKey reads a file like those of GenerateKeys.
func ReadPrivateKey(path string) (ed25519.PrivateKey, error) {
	return readKey[ed25519.PrivateKey](path, "private", func(text []byte) (any, error) { return jwt.ParseEdPrivateKeyFromPEM(text) })
}

// ReadPublicKey reads a file like those of GenerateKeys.
func ReadPublicKey(path string) (ed25519.PublicKey, error) {
	return readKey[ed25519.PublicKey](path, "public", func(text []byte) (any, error) { return jwt.ParseEdPublicKeyFromPEM(text) })
}

func readKey[Key any](path, kind string, parse func([]byte) (any, error)) (key Key, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return key, err
	}
	parsed, err := parse(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err != nil { // the parser's own error could quote the key
		return key, fmt.Errorf("%s is not an Ed25519 %s key in PEM, as `ingestd keygen` writes one", path, kind)
	}
	return parsed.(Key), nil
}
