// Package demo runs a daemon on the embedded broker, and feeds it two simulated machines over real sockets.
package demo

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ingestd/ingestd/internal/cli/shell"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/daemon"
	"github.com/ingestd/ingestd/internal/gate/chain"
)

//go:embed demo.yaml
var configTemplate string

// Run runs the demo until ctx ends. An empty address or folder is chosen for it.
func Run(ctx context.Context, out io.Writer, address, folder string) (err error) {
	if folder == "" {
		if folder, err = os.MkdirTemp("", "ingestd-demo-"); err != nil {
			return err
		}
		defer os.RemoveAll(folder)
	}
	c, err := writeConfig(ctx, address, folder)
	if err != nil {
		return err
	}
	d, err := daemon.Start(ctx, c)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "ingestd demo: a breeder and a burner. All data is simulated.\nFiring the first shot...")
	sim := &simulation{url: d.URL(), frames: d.FeedAddress("mirnov"), camera: d.FeedAddress("camera"), lines: d.FeedAddress("lines")}
	greeted := false
	err = sim.run(ctx, func(shot int) error {
		if !greeted {
			greeted = true
			proposal, err := sim.decide(ctx, filepath.Join(folder, tokenKeys+".key"), shot)
			if err != nil {
				return err
			}
			greet(out, d, c, shot, proposal)
		}
		return sim.prune(ctx, c.Cold.Folder, largestArchive)
	})
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, d.Stop())
}

func writeConfig(ctx context.Context, address, folder string) (*config.Config, error) {
	const header = "# Written by `ingestd demo`."
	file := filepath.Join(folder, "demo.yaml")
	if existing, err := os.ReadFile(file); err == nil && !strings.HasPrefix(string(existing), header) {
		return nil, fmt.Errorf("%s is not the demo's own: choose another --data", file)
	} else if entries, _ := os.ReadDir(folder); err != nil && len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty, and the demo deletes old data: choose another --data", folder)
	}
	text := strings.NewReplacer(
		"HTTP_ADDRESS", cmp.Or(address, ifFree(ctx, config.DefaultHTTPAddress)),
		"KAFKA_ADDRESS", ifFree(ctx, "127.0.0.1:9092"),
	).Replace(configTemplate)
	if err := errors.Join(os.MkdirAll(folder, 0o777), os.WriteFile(file, []byte(text), 0o666)); err != nil {
		return nil, err
	}
	if err := chain.GenerateKeys(filepath.Join(folder, tokenKeys)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return config.Load(file)
}

// ifFree returns an address if nothing listens there, and else one that takes any free port.
func ifFree(ctx context.Context, address string) string {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return "127.0.0.1:0"
	}
	listener.Close()
	return address
}

func greet(out io.Writer, d *daemon.Daemon, c *config.Config, shot int, proposal string) {
	fmt.Fprintf(out, "\nShot %d is done, and another follows every %s.\n\n  Page     %s   <- open this in a browser\n  Kafka    %s\n  Parquet  %s (the latest %d MiB)\n",
		shot, shotEvery, d.URL(), d.Brokers()[0], c.Cold.Folder, largestArchive>>20)
	fmt.Fprint(out, "\nTry these in another terminal:\n\n")
	self, url := invocation(), ""
	if d.URL() != "http://"+config.DefaultHTTPAddress || os.Getenv("INGESTD_URL") != "" {
		url = " --url " + shell.Quote(d.URL())
	}
	for _, arguments := range []string{
		"status%[1]s",
		"shot list breeder%[1]s",
		"shot show breeder %[2]d%[1]s",
		"read breeder.diag.neutron_flux --shot %[2]d --label detector=fission_chamber%[1]s",
		"read breeder.magnetics.coil_current --key PF1 --from -1s --format jsonl%[1]s",
		"read breeder.magnetics.mirnov --shot %[2]d --format parquet%[1]s > shot%[2]d.parquet",
		"state breeder.plasma.equilibrium %[2]d%[1]s",
		"state burner.plug.field%[1]s",
		"why breeder " + proposal + "%[1]s",
		"flush%[1]s",
	} {
		fmt.Fprintf(out, "  %s %s\n", self, fmt.Sprintf(arguments, url, shot))
	}
	fmt.Fprintln(out, "\nCtrl-C stops the demo.")
}

// invocation returns what to type to run this very program from any folder.
func invocation() string {
	self, err := os.Executable()
	if err != nil {
		return shell.Quote(os.Args[0])
	}
	if onPath, err := exec.LookPath("ingestd"); err == nil {
		if resolved, _ := filepath.EvalSymlinks(onPath); resolved == self {
			return "ingestd"
		}
	}
	return shell.Quote(self)
}
