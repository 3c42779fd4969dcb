package config

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// Chain is the keys that sign and verify command and audit records. Only the daemon that signs reads the private key.
type Chain struct {
	// SigningKey is "" for the key that the daemon makes in its data directory.
	SigningKey  string
	TrustedKeys []ed25519.PublicKey
}

func publicKey(into *ed25519.PublicKey) setter {
	return func(n *node) {
		var file string
		path(&file)(n)
		if n.kind == scalar {
			key, err := chain.ReadPublicKey(file)
			*into = key
			n.check(err)
		}
	}
}

func (c *Chain) read(n *node) {
	n.read(settings{"signing_key": path(&c.SigningKey), "trusted_keys": each(&c.TrustedKeys, publicKey)})
}

func (c *Config) readGate(n *node) {
	c.Gate = &gate.Settings{LongestLife: 15 * time.Minute}
	n.read(settings{
		"name": text(&c.Gate.Name), "token_keys": each(&c.Gate.TokenKeys, publicKey), "max_token_life": duration(&c.Gate.LongestLife, time.Second),
	}, "name", "token_keys")
	if keys := n.child("token_keys"); keys != nil && len(c.Gate.TokenKeys) == 0 {
		keys.fail("name at least one public key")
	}
	for _, topic := range c.Rules.Topology.Topics() {
		if topic.Class != topology.Command {
			continue
		}
		c.Gate.Topics = append(c.Gate.Topics, topic.Name)
		if audit := c.Rules.Topology.Lookup(topology.AuditName(topic.Name)); audit == nil || audit.Class != topology.Audit {
			n.fail("the gate's decisions on %s need an audit topic: declare %s", topic.Name, topology.AuditName(topic.Name))
		}
	}
}

// readPrincipals leaves patterns alone while a topic is broken, since they might have matched that.
func (c *Config) readPrincipals(n *node, topicsBroken bool) {
	c.Principals = &access.Table{}
	if len(n.entries()) == 0 {
		n.fail("name at least one principal, or leave the key out")
	}
	for _, entry := range n.entries() {
		p, token := &access.Principal{Name: entry.name}, ""
		entry.read(settings{
			"role":  each(&p.Roles, func(into *access.Role) setter { return parsed(into, access.ParseRole) }),
			"token": checked(&token, validateToken),
			"topics": each(&p.Topics, func(into *topology.Pattern) setter {
				if topicsBroken {
					return func(*node) {}
				}
				return parsed(into, c.Rules.Topology.Pattern)
			}),
		}, "role")
		for _, name := range []string{"role", "topics"} {
			if given := entry.child(name); given != nil && len(given.items()) == 0 {
				given.fail("name at least one entry, because an empty list would allow nothing")
			}
		}
		entry.check(c.Principals.Add(p, token))
	}
}

// validateToken never quotes the token, because it is a secret.
func validateToken(token string) error {
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token is printable ASCII with no spaces, and is not empty")
	}
	return nil
}

func readRegistry(into *schemaregistry.Options) setter {
	return func(n *node) {
		var address *url.URL
		n.read(settings{"user": text(&into.User), "password": text(&into.Password), "url": parsed(&address, parseHTTPURL)}, "url")
		if address == nil {
			return
		}
		if password, given := address.User.Password(); given {
			into.User, into.Password = address.User.Username(), password
		}
		address.User = nil
		into.URL = address.String()
	}
}

// ServerTLS is a listener's certificate, and whose certificates it takes.
type ServerTLS struct {
	Cert, Key string
	// With ClientCA, a client needs a certificate. With Clients, that certificate must also have one of those names.
	ClientCA string
	Clients  []string
}

func (t *ServerTLS) read(n *node) {
	n.read(settings{"cert": path(&t.Cert), "key": path(&t.Key), "client_ca": path(&t.ClientCA), "clients": each(&t.Clients, text)}, "cert", "key")
	if clients := n.child("clients"); clients != nil && (t.ClientCA == "" || len(t.Clients) == 0) {
		clients.fail("name at least one client, and give the client_ca that signed the clients' certificates")
	}
}

// Load reads the files, and returns nil for a listener without TLS.
func (t *ServerTLS) Load() (*tls.Config, error) {
	if t.Cert == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
	if err != nil {
		return nil, fmt.Errorf("tls: load %s with its key: %w", t.Cert, err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if t.ClientCA != "" {
		config.ClientAuth, config.VerifyConnection = tls.RequireAndVerifyClientCert, t.checkName
		config.ClientCAs, err = readAuthorities(t.ClientCA)
	}
	return config, err
}

func (t *ServerTLS) checkName(state tls.ConnectionState) error {
	client := state.PeerCertificates[0]
	if len(t.Clients) == 0 || slices.ContainsFunc(t.Clients, func(name string) bool {
		return name == client.Subject.CommonName || slices.Contains(client.DNSNames, name)
	}) {
		return nil
	}
	return fmt.Errorf("the certificate of %q is not among tls.clients", client.Subject.CommonName)
}

func readAuthorities(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, err
}

func source(into *netip.Prefix) setter {
	return parsed(into, func(text string) (netip.Prefix, error) {
		if address, err := netip.ParseAddr(text); err == nil {
			return address.Unmap().Prefix(address.Unmap().BitLen())
		}
		if network, err := netip.ParsePrefix(text); err == nil {
			return network, nil
		}
		return netip.Prefix{}, fmt.Errorf("%q is not an address or a network, such as 10.0.3.7 or 10.0.3.0/24", text)
	})
}

// CheckPrivateFiles reads what Load leaves to the daemon, so that others can use the config without its private keys.
func (c *Config) CheckPrivateFiles() error {
	_, err := c.HTTP.TLS.Load()
	errs := []error{err}
	for _, feed := range c.Feeds {
		_, err := feed.listenerTLS.Load()
		errs = append(errs, err)
	}
	if c.Chain.SigningKey != "" {
		_, err := chain.ReadPrivateKey(c.Chain.SigningKey)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Trusted returns the keys that `verify` trusts: chain.trusted_keys, or else every key that the daemon has or has had.
func (s *Startup) Trusted() (chain.Trusted, error) {
	if len(s.Chain.TrustedKeys) > 0 {
		return chain.Trust(s.Chain.TrustedKeys...), nil
	}
	trusted, err := chain.OwnKeys(s.DataDir).Public()
	if err == nil && s.Chain.SigningKey != "" {
		var key ed25519.PrivateKey
		if key, err = chain.ReadPrivateKey(s.Chain.SigningKey); err == nil {
			maps.Copy(trusted, chain.Trust(key.Public().(ed25519.PublicKey)))
		}
	}
	if err == nil && len(trusted) == 0 {
		err = fmt.Errorf("%s has no chain.pub", s.DataDir)
	}
	return trusted, err
}
