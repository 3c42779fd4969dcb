package chain

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// Signer signs records as they are sent. Each sending has a time of its own under the
// signature, which tells a resend after a fault from a copy that someone else made.
type Signer struct {
	// Key is nil if it is Lost, which then says what to do.
	Key  ed25519.PrivateKey
	Lost error

	mu   sync.Mutex
	sent int64
}

// Public returns the key that checks the signatures.
func (s *Signer) Public() ed25519.PublicKey { return s.Key.Public().(ed25519.PublicKey) }

// Sign adds the signature and the seal to a record of a topic, if that has a link.
func (s *Signer) Sign(topic string, r *kgo.Record) error {
	link := record.Header(r, LinkHeader)
	if link == "" {
		return nil
	} else if s.Lost != nil {
		return s.Lost
	}
	s.mu.Lock()
	s.sent = max(s.sent+1, time.Now().UnixNano())
	sent := strconv.AppendInt(nil, s.sent, 10)
	s.mu.Unlock()
	sign := func(message []byte) []byte { return base64.StdEncoding.AppendEncode(nil, ed25519.Sign(s.Key, message)) }
	r.Headers = append(r.Headers,
		kgo.RecordHeader{Key: signerHeader, Value: []byte(KeyID(s.Public()))},
		kgo.RecordHeader{Key: sentHeader, Value: sent},
		kgo.RecordHeader{Key: signatureHeader, Value: sign(append(hashOf(topic, r.Key, []byte(link), r.Value), sent...))})
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: sealHeader, Value: sign(hashOfHeaders(r.Headers))})
	return nil
}

// hashOfHeaders is what a seal signs. The signature is among them, and covers the rest of the record.
func hashOfHeaders(headers []kgo.RecordHeader) []byte {
	parts := [][]byte{[]byte(sealHeader)}
	for _, header := range headers {
		parts = append(parts, []byte(header.Key), header.Value)
	}
	return digest(parts...)
}

// ReadLink returns a record's link, unchecked.
func ReadLink(r *kgo.Record) (link Link, err error) {
	err = json.Unmarshal([]byte(record.Header(r, LinkHeader)), &link)
	return link, err
}

// SignerOf returns the id of the key that a record says it is signed with.
func SignerOf(r *kgo.Record) string { return record.Header(r, signerHeader) }

// Signed is what a record's link says, once its signature holds.
type Signed struct {
	Link
	Ref  Ref
	sent int64
}

// These errors say why a record belongs to none of its topic's chains.
var (
	errInserted = errors.New("inserted")
	errChanged  = errors.New("changed")
	errCopied   = errors.New("copied")
)

// Check returns what the record claims to be, even with an error.
func (t Trusted) Check(topic string, r *kgo.Record) (s Signed, err error) {
	if s.Link, err = ReadLink(r); err != nil {
		return s, fmt.Errorf("%w: the record has no valid ingestd-link header, so it belongs to no chain", errInserted)
	}
	hash := hashOf(s.Topic, r.Key, []byte(record.Header(r, LinkHeader)), r.Value)
	s.Ref = Ref{s.Chain, s.Position, hex.EncodeToString(hash)}
	sent, key := record.Header(r, sentHeader), t[SignerOf(r)]
	s.sent, _ = strconv.ParseInt(sent, 10, 64) // the signature covers its text
	switch {
	case key == nil:
		return s, fmt.Errorf("%w: it is signed by no trusted key (it names %.32q)", errInserted, SignerOf(r))
	case !signs(key, record.Header(r, signatureHeader), append(hash, sent...)):
		return s, fmt.Errorf("%w: its key, link or body is not what was signed as %s", errChanged, s.Ref)
	case s.Version > Version:
		return s, formatversion.Newer("its link", s.Version, Version)
	case s.Topic != topic:
		return s, fmt.Errorf("%w: it was signed for %s", errCopied, s.Topic)
	case !headersHold(key, r, s.Sealed):
		return s, fmt.Errorf("%w: its headers are not those that were sent with %s", errChanged, s.Ref)
	}
	return s, nil
}

// signs takes only one spelling of a signature, since base64 has several.
func signs(key ed25519.PublicKey, text string, message []byte) bool {
	signature, _ := base64.StdEncoding.DecodeString(text) // a wrong one fails below
	return base64.StdEncoding.EncodeToString(signature) == text && ed25519.Verify(key, message, signature)
}

// headersHold checks the seal. A record of the first release has none, and must have just the headers that all of those had.
func headersHold(key ed25519.PublicKey, r *kgo.Record, sealed bool) bool {
	if last := len(r.Headers) - 1; sealed || r.Headers[last].Key == sealHeader {
		return r.Headers[last].Key == sealHeader && signs(key, string(r.Headers[last].Value), hashOfHeaders(r.Headers[:last]))
	}
	stamp, err := record.ReadStamp(r)
	want := stamp.Headers(record.JSON)
	for _, name := range []string{LinkHeader, signerHeader, sentHeader, signatureHeader} {
		want = append(want, kgo.RecordHeader{Key: name, Value: []byte(record.Header(r, name))})
	}
	return err == nil && stamp == record.Stamp{Source: stamp.Source, Numbers: stamp.Numbers} && stamp.Numbers.Len() == 1 &&
		slices.EqualFunc(r.Headers, want, func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && string(a.Value) == string(b.Value) })
}
