package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// folderOfKeys has two pairs of keys, a and b, and a.pem, which is a certificate for the key a.
type folderOfKeys string

func newFolderOfKeys(t *testing.T) folderOfKeys {
	folder := t.TempDir()
	testenv.Must(t, errors.Join(chain.GenerateKeys(filepath.Join(folder, "a")), chain.GenerateKeys(filepath.Join(folder, "b"))))
	key, err := chain.ReadPrivateKey(filepath.Join(folder, "a.key"))
	testenv.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "a"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public().(ed25519.PublicKey), key)
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(filepath.Join(folder, "a.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return folderOfKeys(folder)
}

// load reads a config with some more topics and settings.
func (f folderOfKeys) load(topics, settings string) (*Config, error) {
	file := filepath.Join(string(f), "c.yaml")
	if err := os.WriteFile(file, []byte(strings.Replace(valid, "feeds:", topics+"\nfeeds:", 1)+settings), 0o600); err != nil {
		return nil, err
	}
	return Load(file)
}

func TestAWrongSettingIsNamedAndNoSecretIsQuoted(t *testing.T) {
	const brokers, tripped = "kafka: {brokers: [localhost:1], ", "  plant.tripped: {class: event}"
	folder := newFolderOfKeys(t)
	for _, c := range [][3]string{
		{"  m.commands: {class: command, key: k}", "gate: {name: main, token_keys: [a.pub]}", "declare m.audit"},
		{"", "gate: {name: main, token_keys: [a.key]}", "a.key is not an Ed25519 public key"},
		{"", "chain: {trusted_keys: [absent.pub]}", "absent.pub: no such file"},
		{"", "services: []", "or declare a gate"},
		{"", "principals: {}", "name at least one principal"},
		{"", "principals: {a: {role: sender, token: 'hush hush'}}", "printable ASCII"},
		{"", "principals: {a: {role: sender, topics: ['n.>']}}", "matches no topic"},
		{"", "http: {tls: {cert: a.pem, key: a.key, clients: [scope]}}", "give the client_ca"},
		{"", "kafka: {sasl: {mechanism: plain, user: u, password: hush}}", "the embedded broker has no SASL"},
		{"", brokers + "sasl: {mechanism: scram-sha-265, user: u, password: hush}}", `did you mean "scram-sha-256"`},
		{"", brokers + "tls: {cert: a.pem}}", "both cert and key"},
		{"", brokers + "tls: {cert: a.pem, key: b.key}}", "a.pem cannot be loaded with the key"},
		{"", brokers + "tls: {ca: a.key}}", "a.key holds no PEM certificate"},
		{"", "registry: {url: 'ftp://u:hush@localhost'}", "expected http://HOST:PORT"},
		{"", "cold: {url: here, s3: {region: r}}", "starts with s3://"},
		{"", "cold: {url: 's3://bucket', s3: {secret_key: hush}}", "both access_key and secret_key"},
		{"", "events: {prefix: org.a, deprecated_prefixes: [org.a]}", "is the prefix in use"},
		{"", "events: {domains: plant}", "expected a list of domains"},
		{"", "events: {domains: {plant: [gate_valve]}}", "with no separator"},
		{"  events.plnat.tripped: {class: event, naming: subject}", "events: {domains: [plant]}", `did you mean "events.plant.tripped"`},
		{"  local.ingestd.daq.shot.ended: {class: event}", "", "ingestd's own events"},
		{"  m.d.b: {class: state, key: k, ignore: [v], fields: {v: {type: bool}}}", "", "cannot be ignored"},
		{tripped, "subscriptions: {s: {pattern: 'm.d.*', url: 'http://localhost'}}", "only events are delivered"},
		{tripped, "subscriptions: {../s: {pattern: 'plant.*', url: 'http://localhost'}}", "a subscription's name"},
	} {
		_, err := folder.load(c[0], c[1])
		if err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), "\n") {
			t.Errorf("with %s %s\ngot  %v\nwant %s", c[0], c[1], err, c[2])
		}
	}
}

func TestEachSettingReachesItsPart(t *testing.T) {
	t.Setenv("AWS_SESSION_TOKEN", "of other keys")
	c, err := newFolderOfKeys(t).load("  plant.tripped: {class: event}\n  plant.a.tripped: {class: event}", `
services: [tier, ingest]
kafka:
  brokers: [localhost:1]
  tls: {ca: a.pem, cert: a.pem, key: a.key, server_name: kafka}
  sasl: {mechanism: scram-sha-512, user: u, password: p}
cold: {url: "s3://bucket/site", s3: {endpoint: "http://localhost:1", access_key: id, secret_key: key}}
registry: {url: "https://u:hush@localhost/apis"}
gate: {name: main, token_keys: [a.pub, b.pub]}
principals: {ann: {role: [sender, analyst], topics: ["m.>"], token: t}}
subscriptions: {s: {pattern: "plant.*", url: "http://localhost/hook"}}
`)
	testenv.Must(t, err)
	ann, topics, secured := c.Principals.Identify("t"), c.Rules.Topology, c.Connection.TLS
	for _, pair := range [][2]any{
		{[]bool{c.Runs(Ingest), c.Runs(Tier), c.Runs(Serve)}, "[true true false]"},
		{[]any{secured.ServerName, len(secured.Certificates), secured.RootCAs != nil, c.Connection.SASL.Name()}, "[kafka 1 true SCRAM-SHA-512]"},
		{[]string{c.Cold.String(), c.Cold.S3.AccessKey, c.Cold.S3.SessionToken}, "[s3://bucket/site id ]"},
		{[]string{c.Registry.URL, c.Registry.User, c.Registry.Password}, "[https://localhost/apis u hush]"},
		{[]any{c.Gate.Name, len(c.Gate.TokenKeys)}, "[main 2]"},
		{[]bool{ann.May(access.Write, topics.Lookup("m.d.counts")), ann.May(access.Read, topics.Lookup("plant.tripped"))}, "[true false]"},
		{[]any{c.Subscriptions[0].Topics, c.Subscriptions[0].URL}, "[[plant.tripped] http://localhost/hook]"},
	} {
		if got := fmt.Sprint(pair[0]); got != pair[1] {
			t.Errorf("got %s, want %s", got, pair[1])
		}
	}
}

func TestAListenerTakesOnlyTheClientsThatItNames(t *testing.T) {
	c, err := newFolderOfKeys(t).load("", "http: {tls: {cert: a.pem, key: a.key, client_ca: a.pem, clients: [scope]}}")
	testenv.Must(t, err)
	server, err := c.HTTP.TLS.Load()
	if err != nil || server.ClientAuth != tls.RequireAndVerifyClientCert || server.ClientCAs == nil {
		t.Fatalf("got %+v and %v", server, err)
	}
	for client, accepted := range map[*x509.Certificate]bool{
		{Subject: pkix.Name{CommonName: "scope"}}:                                 true,
		{DNSNames: []string{"other", "scope"}}:                                    true,
		{Subject: pkix.Name{CommonName: "scope2"}, DNSNames: []string{"a.scope"}}: false,
	} {
		if err := server.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{client}}); (err == nil) != accepted {
			t.Errorf("%s %v: got %v", client.Subject, client.DNSNames, err)
		}
	}
}

func TestAConfigLoadsWithoutItsPrivateKeys(t *testing.T) {
	folder := newFolderOfKeys(t)
	for settings, problem := range map[string]string{
		"http: {tls: {cert: a.pem, key: a.key}}\nchain: {signing_key: b.key}": "<nil>",
		"http: {tls: {cert: a.pem, key: absent.key}}":                         "absent.key",
		"chain: {signing_key: absent.key}":                                    "absent.key",
	} {
		c, err := folder.load("", settings)
		testenv.Must(t, err)
		if err := c.CheckPrivateFiles(); !strings.Contains(fmt.Sprint(err), problem) {
			t.Errorf("%s: got %v", settings, err)
		}
	}
}

func TestWhichKeysAVerifierTrusts(t *testing.T) {
	folder := newFolderOfKeys(t)
	testenv.Must(t, chain.GenerateKeys(filepath.Join(string(folder), "chain")))
	for settings, file := range map[string]string{
		"data_dir: .":                 "chain.pub",
		"chain: {signing_key: a.key}": "a.pub",
		"chain: {signing_key: a.key, trusted_keys: [b.pub]}": "b.pub",
	} {
		c, err := folder.load("", settings)
		testenv.Must(t, err)
		want, err := chain.ReadPublicKey(filepath.Join(string(folder), file))
		testenv.Must(t, err)
		if trusted, err := c.Trusted(); len(trusted) != 1 || !slices.Equal(trusted[chain.KeyID(want)], want) {
			t.Errorf("%s: got %v and %v, want %s", settings, trusted, err, file)
		}
	}
}
