package config

import (
	"crypto/tls"
	"strings"

	"github.com/ingestd/ingestd/internal/broker"
	"github.com/ingestd/ingestd/internal/kafka"
)

// Kafka is the cluster's settings as the file gives them.
type Kafka struct {
	Embedded    Embedded
	Brokers     []string
	Compression string
	Replication int
	TLS         struct{ CA, Cert, Key, ServerName string }
	SASL        struct{ Mechanism, User, Password string }
}

// Embedded is the embedded broker's settings.
type Embedded struct {
	Listen  string
	MaxSize int64
}

func (c *Config) readKafka(n *node) {
	k := &c.Kafka
	n.read(settings{
		"embedded": section(settings{
			"listen": checked(&k.Embedded.Listen, func(address string) error {
				if err := validateAddress(address); err != nil {
					return err
				}
				return broker.ValidateAddress(address)
			}),
			"max_size": size(&k.Embedded.MaxSize, 0, anySize),
		}),
		"brokers":     each(&k.Brokers, address),
		"compression": checked(&k.Compression, kafka.ValidateCompression),
		"replication": integer(&k.Replication, 1, 16),
		"tls":         c.readTLS,
		"sasl":        c.readSASL,
	})
	c.Connection.Brokers, c.Connection.Compression = k.Brokers, k.Compression
	for _, name := range []string{"tls", "sasl"} {
		if setting := n.child(name); setting != nil && len(k.Brokers) == 0 {
			setting.fail("the embedded broker has no %s: give kafka.brokers too", strings.ToUpper(name))
		}
	}
}

func (c *Config) readTLS(n *node) {
	files, before := &c.Kafka.TLS, len(n.document.problems)
	n.read(settings{"ca": path(&files.CA), "cert": path(&files.Cert), "key": path(&files.Key), "server_name": text(&files.ServerName)})
	if len(n.document.problems) > before {
		return
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: files.ServerName}
	if files.CA != "" {
		var err error
		config.RootCAs, err = readAuthorities(files.CA)
		n.at("ca").check(err)
	}
	if (files.Cert == "") != (files.Key == "") {
		n.fail("cert and key go together")
	} else if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			n.at("cert").fail("load it with its key: %v", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	c.Connection.TLS = config
}

func (c *Config) readSASL(n *node) {
	login := &c.Kafka.SASL
	n.read(settings{"mechanism": text(&login.Mechanism), "user": text(&login.User), "password": text(&login.Password)},
		"mechanism", "user", "password")
	if login.Mechanism == "" {
		return
	}
	mechanism, err := kafka.NewSASL(login.Mechanism, login.User, login.Password)
	if n.at("mechanism").check(err) {
		c.Connection.SASL = mechanism
	}
}
