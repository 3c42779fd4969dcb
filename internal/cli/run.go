package cli

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/cli/demo"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/daemon"
	"github.com/ingestd/ingestd/internal/kafka/embedded"
	"github.com/ingestd/ingestd/internal/topology"
)

type configFlag struct {
	Config string `short:"c" required:"" placeholder:"FILE" help:"The YAML config."`
}

type runVerb struct {
	configFlag
	logging
}

func (v *runVerb) Run(ctx context.Context) error {
	// SIGHUP is caught before the daemon starts, since an early one would otherwise end the process.
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)

	c, err := config.Load(v.Config)
	if err := cmp.Or(err, v.start()); err != nil {
		return err
	}
	// Go collects garbage whenever the heap has doubled, and an idle daemon's heap is so small that every request would start a
	// collection. These bytes count as heap, but are never touched, and so take no memory.
	ballast := make([]byte, min(32<<20, c.Memory/16))
	defer runtime.KeepAlive(ballast)
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), c.Memory.ForGo())) // a lower GOMEMLIMIT stays
	d, err := daemon.Start(ctx, c)
	if err != nil {
		return err
	}
	_, _ = systemd.SdNotify(true, systemd.SdNotifyReady) // it does nothing unless systemd is waiting
	for {
		select {
		case <-reloads:
			d.Reload(ctx)
		case <-ctx.Done():
			return d.Stop()
		}
	}
}

type checkVerb struct {
	configFlag
	jsonFlag
}

func (v *checkVerb) Run() error {
	c, err := config.Load(v.Config)
	if err != nil {
		return err
	} else if err := c.CheckPrivateFiles(); err != nil {
		return err
	} else if v.JSON {
		return printJSON(api.Describe(c.Rules.Topology))
	}
	topics := newTable(os.Stdout, "TOPIC", "CLASS", "KEY", "PARTITIONS", "POLICY")
	for _, derived := range []bool{false, true} {
		for _, topic := range c.Rules.Topology.Topics() {
			if topic.Derived == derived {
				topics.row(topic.Name, topic.Class, keyOf(topic), topic.Partitions, describe(topic))
			}
		}
	}
	return topics.end()
}

func keyOf(topic *topology.Topic) string {
	if topic.Class == topology.Event {
		return "subject"
	}
	return cmp.Or(topic.Key, "-")
}

func describe(topic *topology.Topic) string {
	if topic.Original != "" {
		return topic.Policy() + "; cleaned from " + topic.Original
	}
	return topic.Policy()
}

type brokerVerb struct {
	Listen      string `default:"127.0.0.1:9092" placeholder:"ADDR" help:"A loopback address (${default})."`
	Data        string `required:"" placeholder:"DIR" help:"Where it keeps its topics."`
	Supervised  bool   `hidden:""`
	SegmentSize int64  `hidden:""`
	logging
}

func (v *brokerVerb) Run(ctx context.Context) error {
	if err := cmp.Or(embedded.ValidateAddress(v.Listen), v.start()); err != nil {
		return err
	}
	log := embedded.Log{Folder: v.Data, SegmentSize: v.SegmentSize}
	if v.Supervised {
		return embedded.ServeSupervised(ctx, log)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", v.Listen)
	if err != nil {
		return err
	}
	return embedded.Serve(ctx, listener, log, 0)
}

type demoVerb struct {
	Listen string `placeholder:"ADDR" help:"Where the API listens. By default ${address}, or a free port if that is taken."`
	Data   string `placeholder:"DIR" help:"Keep the data here. By default it goes to a temporary folder, removed at the end."`
}

func (v *demoVerb) Run(ctx context.Context) error {
	if err := (logging{LogFormat: "text", LogLevel: "warn"}).start(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP) // a closed terminal must not leave the folder behind
	defer stop()
	return demo.Run(ctx, os.Stdout, v.Listen, v.Data)
}
