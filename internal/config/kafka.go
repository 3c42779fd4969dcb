package config

import (
	"strings"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/embedded"
)

// Kafka is the cluster's settings as the file gives them.
type Kafka struct {
	Embedded    Embedded
	Brokers     []string
	Compression string
	Replication int
	TLS         ClientTLS
	SASL        kafka.Login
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
				return embedded.ValidateAddress(address)
			}),
			"max_size": size(&k.Embedded.MaxSize, 0, anySize),
		}),
		"brokers":     each(&k.Brokers, address),
		"compression": checked(&k.Compression, kafka.ValidateCompression),
		"replication": integer(&k.Replication, 1, 16),
		"tls":         func(n *node) { c.Connection.TLS = k.TLS.read(n) },
		"sasl":        c.readSASL,
	})
	c.Connection.Brokers, c.Connection.Compression = k.Brokers, k.Compression
	for _, name := range []string{"tls", "sasl"} {
		if setting := n.child(name); setting != nil && len(k.Brokers) == 0 {
			setting.fail("the embedded broker has no %s: give kafka.brokers too", strings.ToUpper(name))
		}
	}
}

func (c *Config) readSASL(n *node) {
	login := &c.Kafka.SASL
	required := []string{"mechanism", "user", "password"}
	if n.child("keytab") != nil {
		required = required[:2]
	}
	n.read(settings{
		"mechanism": text(&login.Mechanism), "user": text(&login.User), "password": text(&login.Password),
		"token_url": checked(&login.TokenURL, func(address string) error {
			_, err := parseHTTPURL(address)
			return err
		}),
		"scope": text(&login.Scope), "keytab": path(&login.Keytab), "service": text(&login.Service), "krb5_config": path(&login.Krb5Config),
	}, required...)
	if login.Mechanism == "" {
		return
	}
	mechanism, err := login.SASL()
	if n.at("mechanism").check(err) {
		c.Connection.SASL = mechanism
	}
}
