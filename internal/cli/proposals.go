package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/cli/shell"
	"github.com/ingestd/ingestd/internal/gate"
	"github.com/ingestd/ingestd/internal/gate/chain"
	"github.com/ingestd/ingestd/internal/gate/lineage"
)

// post sends the bytes of a file as they are, and decodes the answer.
func (c *client) post(ctx context.Context, path, file string, header http.Header, result any) error {
	body, err := readBody(file)
	if err != nil {
		return err
	}
	response, err := c.do(ctx, http.MethodPost, path, header, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(result)
}

type proposeVerb struct {
	Topic    string   `arg:"" predictor:"topic" help:"The proposal topic."`
	Key      string   `arg:"" help:"The proposal's key, such as a shot."`
	Body     string   `arg:"" help:"A file with JSON; - is stdin."`
	For      string   `placeholder:"KEY" help:"Make the body the only command, to this key, that a token may cite the proposal for."`
	TTL      string   `placeholder:"DURATION" help:"How long it can be granted. By default, half of the topic's retention."`
	Evidence []string `sep:"none" placeholder:"READ" help:"Samples that it rests on, as TOPIC?PARAMETERS. Repeat it for more."`
}

func (v *proposeVerb) Run(ctx context.Context, c *client) error {
	var answer struct{ Proposal string }
	parameters := url.Values{"for": {v.For}, "ttl": {v.TTL}, "evidence": v.Evidence}
	err := c.post(ctx, route("proposals", v.Topic, v.Key)+"?"+parameters.Encode(), v.Body, http.Header{}, &answer)
	if err == nil {
		fmt.Println(answer.Proposal)
	}
	return err
}

type proposalsVerb struct {
	jsonFlag
	Topic string   `arg:"" predictor:"topic" help:"The proposal topic."`
	State []string `help:"Only those that are open, granted, refused, expired or carried_out."`
	From  string   `placeholder:"TIME" help:"Only those made since then."`
	Last  int      `default:"100" help:"How many of the latest to list, up to 1000."`
}

func (v *proposalsVerb) Run(ctx context.Context, c *client) error {
	var queue lineage.Queue
	parameters := url.Values{"state": v.State, "last": {strconv.Itoa(v.Last)}}
	if v.From != "" {
		parameters.Set("from", v.From)
	}
	if err := c.call(ctx, http.MethodGet, route("proposals", v.Topic)+"?"+parameters.Encode(), nil, &queue); err != nil {
		return err
	} else if v.JSON {
		return printJSON(queue)
	} else if queue.Earlier > 0 {
		printWarnings([]string{fmt.Sprintf("%d earlier proposals are not listed: see --last", queue.Earlier)})
	}
	rows := newTable(os.Stdout, "ID", "TIME", "KEY", "AUTHOR", "STATE", "OUTCOME", "BODY")
	for _, p := range queue.Proposals {
		rows.row(p.ID, p.Time, p.Key, p.Author, p.State, cmp.Or(p.Outcome, "-"), shortened(p.Body))
	}
	return rows.end()
}

func shortened(body string) string {
	const longest = 60
	letters := []rune(strings.Join(strings.Fields(body), " "))
	if len(letters) > longest {
		return string(letters[:longest]) + "..."
	}
	return string(letters)
}

type refuseVerb struct {
	Topic string `arg:"" predictor:"topic" help:"The proposal topic."`
	ID    string `arg:"" help:"The proposal's id."`
	Why   string `required:"" placeholder:"TEXT" help:"The reason, for the audit."`
}

func (v *refuseVerb) Run(ctx context.Context, c *client) error {
	return c.call(ctx, http.MethodPost, route("refusals", v.Topic, v.ID), map[string]string{"why": v.Why}, nil)
}

type issueVerb struct {
	jsonFlag
	Topic        string `arg:"" predictor:"topic" help:"The command topic."`
	Key          string `arg:"" help:"The command's key."`
	Body         string `arg:"" help:"A file with the bytes that the token was minted for; - is stdin."`
	CommandToken string `required:"" env:"INGESTD_COMMAND_TOKEN" placeholder:"TOKEN" help:"What 'ingestd token' printed."`
}

func (v *issueVerb) Run(ctx context.Context, c *client) error {
	var receipt gate.Receipt
	if err := c.post(ctx, route("commands", v.Topic, v.Key), v.Body, http.Header{api.TokenHeader: {v.CommandToken}}, &receipt); err != nil {
		return err
	} else if v.JSON {
		return printJSON(receipt)
	}
	fmt.Println(printable(receipt.ID))
	return nil
}

type reportVerb struct {
	Topic   string `arg:"" predictor:"topic" help:"The command topic."`
	ID      string `arg:"" help:"The jti of the command's token."`
	Outcome string `arg:"" help:"carried_out, rejected or failed."`
	Detail  string `placeholder:"TEXT" help:"More about it, for the audit."`
}

func (v *reportVerb) Run(ctx context.Context, c *client) error {
	return c.call(ctx, http.MethodPost, route("outcomes", v.Topic, v.ID), map[string]string{"outcome": v.Outcome, "detail": v.Detail}, nil)
}

type whyVerb struct {
	jsonFlag
	Machine string `arg:"" help:"The machine."`
	ID      string `arg:"" help:"The jti of a command's token, or the id of a proposal."`
}

func (v *whyVerb) Run(ctx context.Context, c *client) error {
	var found lineage.Lineage
	if err := c.call(ctx, http.MethodGet, route("lineage", v.Machine, v.ID), nil, &found); err != nil {
		return err
	} else if v.JSON {
		return printJSON(found)
	}
	if p := found.Proposal; p != nil {
		printProposal(p)
	} else {
		fmt.Println("No proposal is on record for it.")
	}
	for _, command := range found.Commands {
		fmt.Printf("\nCommand %s to %s, at offset %d\n  Body:     %s\n", printable(command.ID), printable(command.Key), command.Offset, printable(strings.TrimSpace(command.Body)))
	}
	if len(found.Decisions) == 0 {
		return nil
	}
	fmt.Println()
	rows := newTable(os.Stdout, "TIME", "STEP", "BY", "TOKEN", "DETAIL")
	for _, d := range found.Decisions {
		rows.row(d.Time, d.Kind, d.Principal, cmp.Or(d.ID, "-"), detailOf(&d))
	}
	return rows.end()
}

func printProposal(p *lineage.Entry) {
	fmt.Printf("Proposal %s is %s\n  Author:   %s, at %s\n  Expires:  %s\n  Key:      %s\n  Body:     %s\n",
		p.ID, strings.ReplaceAll(p.State, "_", " "), printable(p.Author), p.Time, p.Expires, printable(p.Key), printable(strings.TrimSpace(p.Body)))
	for _, read := range p.Evidence {
		fmt.Println("  Evidence:", printable(readCommand(read)))
	}
}

// readCommand returns the command line that repeats a read.
func readCommand(read chain.Evidence) string {
	words := []string{"ingestd", "read", read.Topic}
	parameters, _ := url.ParseQuery(read.Query) // a daemon wrote it
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		for _, value := range parameters[name] {
			words = append(words, shell.Quote("--"+strings.ReplaceAll(name, "_", "-")+"="+value))
		}
	}
	return strings.Join(words, " ")
}

func detailOf(d *chain.Decision) string {
	switch d.Kind {
	case chain.Intended:
		return fmt.Sprintf("granted by %s, with the key %s", cmp.Or(d.Issuer, "an unnamed approver"), cmp.Or(d.TokenKey, "that is not on record"))
	case chain.Issued:
		return "by the gate " + d.Gate
	case chain.Reported:
		return strings.TrimSuffix(d.Outcome+": "+d.Reason, ": ")
	}
	return d.Reason
}
