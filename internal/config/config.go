// Package config reads strict YAML into each stage's own options.
package config

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// DefaultHTTPAddress is where the API listens, and where the verbs look for it.
const DefaultHTTPAddress = "127.0.0.1:9470"

// The parts that a daemon can run.
const (
	Ingest = "ingest"
	Tier   = "tier"
	Serve  = "serve"
)

const (
	kibibyte, mebibyte, gibibyte = 1 << 10, 1 << 20, 1 << 30
	anySize                      = 1 << 60
)

// Config is a checked config file.
type Config struct {
	File string
	Startup
	// Connection is how to reach Startup.Kafka. Its brokers are empty for the embedded one.
	Connection    kafka.Options
	Rules         *ingest.Rules
	Feeds         []Feed
	Subscriptions []events.Subscription
	// Without principals anyone may do everything, and without a gate no command is accepted.
	Principals *access.Table
	Gate       *gate.Settings
}

// Startup is the settings that a reload cannot change. Each tag is the key in the file.
type Startup struct {
	DataDir   string                 `key:"data_dir"`
	Services  []string               `key:"services"`
	HTTP      HTTP                   `key:"http"`
	Kafka     Kafka                  `key:"kafka"`
	Spool     Spool                  `key:"spool"`
	Cold      Cold                   `key:"cold"`
	Chain     Chain                  `key:"chain"`
	Registry  schemaregistry.Options `key:"registry"`
	Memory    memory.Limit           `key:"limits.memory"`
	StallTime time.Duration          `key:"limits.stall_time"`
}

// HTTP is the API's settings.
type HTTP struct {
	Listen     string
	OpenAccess bool
	// Hosts has further names that a daemon without principals answers to.
	Hosts []string
	TLS   ServerTLS
}

// OnLoopback reports whether only this host can reach the API.
func (h *HTTP) OnLoopback() bool {
	host, _, _ := net.SplitHostPort(h.Listen)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Spool is the disk log's settings.
type Spool struct {
	MaxSize int64
	Grace   time.Duration
}

// Runs reports whether the daemon runs a service.
func (s *Startup) Runs(service string) bool { return slices.Contains(s.Services, service) }

// Load reads and checks a config. It changes nothing, and contacts nobody.
func Load(file string) (*Config, error) {
	const largestFile = 4 * mebibyte
	if info, err := os.Stat(file); err == nil && info.Size() > largestFile {
		return nil, fmt.Errorf("%s is larger than the 4 MiB that a config may have", file)
	}
	source, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return Parse(file, source)
}

// Parse is Load for the text of a file.
func Parse(file string, source []byte) (*Config, error) {
	root, err := parse(file, source)
	if err != nil {
		return nil, err
	}
	return interpret(root)
}

func interpret(root *node) (*Config, error) {
	c := defaults(root.document)
	linger, site := 100*time.Millisecond, &topology.Conventions{Prefix: topology.DefaultPrefix}
	letterRetention := topology.DefaultLetterRetention
	root.read(settings{
		"data_dir": path(&c.DataDir),
		"services": each(&c.Services, func(into *string) setter { return oneOf(into, Ingest, Tier, Serve) }),
		"http":     c.HTTP.read,
		"kafka":    c.readKafka,
		"spool":    section(settings{"max_size": size(&c.Spool.MaxSize, 64*kibibyte, anySize), "grace": duration(&c.Spool.Grace, 0)}),
		"batch":    section(settings{"linger": duration(&linger, 0)}),
		"cold":     c.Cold.read,
		"limits":   c.readLimits,
		"events":   readEvents(site, &c.Rules.EventWindow),
		"registry": readRegistry(&c.Registry),
		"chain":    c.Chain.read,

		"dead_letters": section(settings{"retention": duration(&letterRetention, time.Second)}),

		"topics": later, "feeds": later, "gate": later, "principals": later, "subscriptions": later,
	}, "topics")
	if c.Cold.Folder == "" && c.Cold.S3.Bucket == "" {
		c.Cold.Folder = filepath.Join(c.DataDir, "cold")
	}
	slices.Sort(c.Services)
	if len(c.Services) == 0 && root.child("gate") == nil {
		root.at("services").fail("name at least one of %s, %s and %s, or declare a gate", Ingest, Tier, Serve)
	}
	broken := map[string]bool{}
	if topics := root.child("topics"); topics != nil {
		c.Rules.Topology = readTopics(topics, linger, site, broken)
		c.Rules.Topology.SetLetterRetention(letterRetention)
		if feeds := root.child("feeds"); feeds != nil {
			c.readFeeds(feeds, broken)
		}
		if given := root.child("gate"); given != nil && len(broken) == 0 {
			c.readGate(given)
		}
		if given := root.child("subscriptions"); given != nil && len(broken) == 0 {
			c.readSubscriptions(given)
		}
		if given := root.child("principals"); given != nil {
			c.readPrincipals(given, len(broken) > 0 || len(topics.children) == 0)
		}
	}
	c.fitSamples(root)
	c.fitFeeds(root)
	if !c.HTTP.OnLoopback() && !c.HTTP.OpenAccess && root.child("principals") == nil {
		root.at("http").at("listen").fail("anyone who reaches %s could read and write everything; declare principals, or set http.open_access to true if that is meant", c.HTTP.Listen)
	}
	if err := root.document.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func defaults(d *document) *Config {
	return &Config{
		File: d.file,
		Startup: Startup{
			DataDir:  d.resolve("data"),
			Services: []string{Ingest, Tier, Serve},
			HTTP:     HTTP{Listen: DefaultHTTPAddress},
			Kafka:    Kafka{Compression: "zstd", Embedded: Embedded{Listen: "127.0.0.1:9092", MaxSize: gibibyte}},
			Spool:    Spool{MaxSize: 20 * gibibyte, Grace: 10 * time.Minute},
			Cold:     Cold{FileSize: 128 * mebibyte, Settling: time.Second},
			Memory:   memory.DefaultLimit, StallTime: time.Minute,
		},
		Connection: kafka.Options{Compression: "zstd"},
		Rules: &ingest.Rules{EventWindow: 10 * time.Minute, Limits: ingest.Limits{
			LineSize: mebibyte, BodySize: 32 * mebibyte, Series: 2_000_000, Connections: 4096, IdleTime: 7 * 24 * time.Hour,
		}},
	}
}

func (h *HTTP) read(n *node) {
	n.read(settings{"listen": address(&h.Listen), "open_access": truth(&h.OpenAccess), "hosts": each(&h.Hosts, text), "tls": h.TLS.read})
}
