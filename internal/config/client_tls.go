package config

import (
	"crypto/tls"
	"errors"
	"fmt"
)

// ClientTLS is the files with which ingestd trusts a server, and perhaps proves itself to it.
type ClientTLS struct{ CA, Cert, Key, ServerName string }

func (c *ClientTLS) read(n *node) *tls.Config {
	if !n.read(settings{"ca": path(&c.CA), "cert": path(&c.Cert), "key": path(&c.Key), "server_name": text(&c.ServerName)}) {
		return nil
	}
	config, err := c.Load()
	n.check(err)
	return config
}

// Load reads the files, and returns the TLS settings of a client.
func (c *ClientTLS) Load() (config *tls.Config, err error) {
	config = &tls.Config{MinVersion: tls.VersionTLS12, ServerName: c.ServerName}
	if c.CA != "" {
		if config.RootCAs, err = readAuthorities(c.CA); err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
	}
	if (c.Cert == "") != (c.Key == "") {
		return nil, errors.New("give both cert and key, or neither")
	}
	if c.Cert != "" {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("cert: %s cannot be loaded with the key %s: %w", c.Cert, c.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
