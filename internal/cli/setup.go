package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/topology"
)

// version is set by `make release`.
var version string

type versionVerb struct{}

func (*versionVerb) Run() error {
	built, _ := debug.ReadBuildInfo() // every build from a module has it
	_, err := fmt.Printf("ingestd %s, %s, %s/%s\n", cmp.Or(version, built.Main.Version), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

type initVerb struct{}

func (*initVerb) Run() error {
	_, err := fmt.Print(config.Starter)
	return err
}

type schemaVerb struct{}

func (*schemaVerb) Run() error { return printJSON(config.JSONSchema()) }

type completionVerb struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

// Run prints what makes a shell ask ingestd itself, with the line so far in COMP_LINE.
func (v *completionVerb) Run() error {
	_, err := fmt.Println(map[string]string{
		"bash": "complete -o default -C ingestd ingestd",
		"zsh":  "autoload -U +X bashcompinit && bashcompinit && complete -o default -C ingestd ingestd",
		"fish": "complete -c ingestd -a '(env COMP_LINE=(commandline -cp) ingestd)'",
	}[v.Shell])
	return err
}

// completeLine prints completions and exits, if a shell is asking for them. Topics and machines come from the daemon, if it answers at once.
func completeLine(parser *kong.Kong) {
	names := func(pick func(*api.Topology) []string) complete.Predictor {
		return complete.PredictFunc(func(complete.Args) []string {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			c, found := client{url: cmp.Or(os.Getenv("INGESTD_URL"), config.DefaultHTTPAddress), token: os.Getenv("INGESTD_TOKEN")}, api.Topology{}
			_ = c.call(ctx, http.MethodGet, route("topology"), nil, &found) // without a daemon there are no names to offer
			return pick(&found)
		})
	}
	topics := func(t *api.Topology) (topics []string) {
		for _, topic := range t.Topics {
			if topic.Class != topology.DeadLetter {
				topics = append(topics, topic.Name)
			}
		}
		return topics
	}
	kongplete.Complete(parser,
		kongplete.WithPredictor("machine", names(func(t *api.Topology) []string { return t.Machines })),
		kongplete.WithPredictor("topic", names(topics)),
		kongplete.WithPredictor("queue", names(func(t *api.Topology) []string { return append(topics(t), "unrouted") })))
}
