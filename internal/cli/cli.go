// Package cli is the verbs, their flags, and the exit codes.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"unicode"

	"github.com/alecthomas/kong"

	"github.com/ingestd/ingestd/internal/config"
)

const exitFailure, exitUsage = 1, 2

type verbs struct {
	Demo   demoVerb   `cmd:"" group:"Run" help:"Run everything on the embedded broker, with simulated feeds."`
	Init   initVerb   `cmd:"" group:"Run" help:"Print a commented config to start from."`
	Run    runVerb    `cmd:"" group:"Run" help:"Run the daemon. SIGTERM drains it, SIGHUP reloads its config."`
	Check  checkVerb  `cmd:"" group:"Run" help:"Check a config, and print its topics."`
	Broker brokerVerb `cmd:"" group:"Run" help:"Run the embedded broker alone."`

	Read   readVerb   `cmd:"" group:"Get data" help:"Print samples from Parquet and Kafka, series by series in time order."`
	Keys   keysVerb   `cmd:"" group:"Get data" help:"List the series of a topic, with their units, times and counts."`
	Stats  statsVerb  `cmd:"" group:"Get data" help:"Print the count, extremes, mean and RMS of each shot and series."`
	Export exportVerb `cmd:"" group:"Get data" help:"Write a shot to a folder, as a corrected Parquet file for each topic and a manifest."`
	Tail   tailVerb   `cmd:"" group:"Get data" help:"Follow topics from now on, a JSON line a sample or event."`
	State  stateVerb  `cmd:"" group:"Get data" help:"Print the latest state as JSON, or delete a key."`

	Correct     correctVerb     `cmd:"" group:"Correct" help:"Record a wrong gain, swapped keys, a wrong clock or shot, or bad samples. No file changes."`
	Corrections correctionsVerb `cmd:"" group:"Correct" help:"List a machine's corrections, or undo one."`
	Versions    versionsVerb    `cmd:"" group:"Correct" help:"List the versions of the series that were sent with --replace."`
	Retire      retireVerb      `cmd:"" group:"Correct" help:"Delete a topic's old cold files, and record that."`

	Send   sendVerb   `cmd:"" group:"Operate" help:"Import a file. Sending it again stores nothing twice."`
	Shot   shotVerb   `cmd:"" group:"Operate" help:"Announce, describe and search shots, and show what one has."`
	Flush  flushVerb  `cmd:"" group:"Operate" help:"Publish and tier all that was accepted so far, and wait for it."`
	Status statusVerb `cmd:"" group:"Operate" help:"Show feeds, spool and lag. Exits 1 when something is wrong."`
	Gaps   gapsVerb   `cmd:"" group:"Operate" help:"List the samples that are lost, and accept their loss."`
	Dlq    dlqVerb    `cmd:"" group:"Operate" help:"List and replay dead letters."`

	Copy  copyVerb  `cmd:"" group:"Move" help:"Copy the cold store, as a backup or to S3, or move to another Kafka cluster."`
	Adopt adoptVerb `cmd:"" group:"Move" help:"Go on with another cluster or cold store, and give up what only the old one holds."`

	Propose   proposeVerb   `cmd:"" group:"Command" help:"Suggest something, with the evidence for it. That actuates nothing."`
	Proposals proposalsVerb `cmd:"" group:"Command" help:"List proposals, each open, granted, refused, expired or carried out."`
	Refuse    refuseVerb    `cmd:"" group:"Command" help:"Refuse a proposal, so that no token can cite it."`
	Mint      tokenVerb     `cmd:"" name:"token" group:"Command" help:"Print a token that lets one command through a gate."`
	Issue     issueVerb     `cmd:"" group:"Command" help:"Send a command through the gate, with its token."`
	Report    reportVerb    `cmd:"" group:"Command" help:"Record what an actuator did with a command."`
	Why       whyVerb       `cmd:"" group:"Command" help:"Show the lineage of a command or a proposal, from its evidence to its outcome."`

	Topology topologyVerb `cmd:"" group:"Secure" help:"Show or make the changes to topics, ACLs and the registry."`
	Keygen   keygenVerb   `cmd:"" group:"Secure" help:"Write a pair of Ed25519 keys, for tokens or for chains."`
	Rotate   rotateVerb   `cmd:"" group:"Secure" help:"Give a stopped daemon a new signing key. Its old records still verify."`
	Verify   verifyVerb   `cmd:"" group:"Secure" help:"Check the chains of a command or audit topic. Exits 1 on tampering."`

	Browse     browseVerb     `cmd:"" group:"Set up" help:"List the variables of an OPC UA server, or describe some PVs, as lines for a config."`
	Schema     schemaVerb     `cmd:"" group:"Set up" help:"Print the config's JSON Schema, for editors."`
	Completion completionVerb `cmd:"" group:"Set up" help:"Print what makes a shell complete verbs, flags and topics."`
	Version    versionVerb    `cmd:"" group:"Set up" help:"Print the version."`

	URL   string `env:"INGESTD_URL" default:"http://${address}" placeholder:"URL" help:"The daemon to talk to."`
	Token string `env:"INGESTD_TOKEN" hidden:""`
}

// usageError is wrong usage that the parser cannot see.
type usageError struct{ error }

// Main runs one command and returns its exit code.
func Main(args []string) int {
	var all verbs
	parser := kong.Must(&all,
		kong.Name("ingestd"),
		kong.Description("Takes the sensor feeds of fusion machines to Kafka and Parquet, and reads them back."),
		kong.Vars{"address": config.DefaultHTTPAddress},
		kong.WithHyphenPrefixedParameters(true), // --from -1h
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	)
	if completeLine(parser); len(args) == 1 && args[0] == "--version" {
		args = []string{"version"}
	} else if len(args) > 0 && args[0] == "help" {
		args = append(args[1:len(args):len(args)], "--help")
	}
	if len(args) == 0 {
		parser.Stdout, parser.Exit = os.Stderr, func(int) { os.Exit(exitUsage) }
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err == nil {
		err = checkRepeatedFlags(command)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "ingestd: %v\nRun `ingestd --help` for the verbs, or `ingestd VERB --help` for one's flags.\n", err)
		return exitUsage
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command.BindTo(ctx, (*context.Context)(nil))
	if err = command.Run(&client{url: all.URL, token: all.Token}); err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "ingestd:", strings.ReplaceAll(err.Error(), "\n", "\ningestd: "))
	if _, misused := errors.AsType[usageError](err); misused {
		return exitUsage
	}
	return exitFailure
}

// checkRepeatedFlags refuses a second use of a flag that takes one value, of which the parser would keep only the last.
func checkRepeatedFlags(command *kong.Context) error {
	given := map[*kong.Flag]bool{}
	for _, step := range command.Path {
		if flag := step.Flag; flag != nil && !flag.IsCumulative() && !flag.IsBool() {
			if given[flag] {
				return fmt.Errorf("--%s is given more than once, and takes one value", flag.Name)
			}
			given[flag] = true
		}
	}
	return nil
}

// logging is the flags of the verbs that keep running.
type logging struct {
	LogFormat string `env:"INGESTD_LOG_FORMAT" enum:"json,text" default:"json" help:"Log as json or text."`
	LogLevel  string `env:"INGESTD_LOG_LEVEL" enum:"debug,info,warn,error" default:"info" help:"The least level to log: ${enum}."`
}

func (l logging) start() error {
	var level slog.Level
	if err := level.UnmarshalText([]byte(l.LogLevel)); err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: level}
	if slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options))); l.LogFormat == "text" {
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	}
	// The embedded broker inherits these, and so logs alike.
	return errors.Join(os.Setenv("INGESTD_LOG_FORMAT", l.LogFormat), os.Setenv("INGESTD_LOG_LEVEL", l.LogLevel))
}

// table prints aligned columns.
type table struct{ out *tabwriter.Writer }

func newTable(out io.Writer, headings ...any) table {
	t := table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	t.row(headings...)
	return t
}

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	fmt.Fprintln(t.out, strings.Join(texts, "\t"))
}

func (t table) end() error { return t.out.Flush() }

// printable keeps a sender's text from moving the cursor or breaking a row.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
