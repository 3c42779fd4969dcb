package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest/replay"
)

type dlqVerb struct {
	List   dlqListVerb   `cmd:"" help:"Show a topic's dead letters: counts by reason, and the latest."`
	Replay dlqReplayVerb `cmd:"" help:"Send a topic's dead letters through today's config, each once."`
}

type queueArgument struct {
	Topic string `arg:"" predictor:"queue" help:"A topic, or unrouted for the letters of none."`
	partialFlag
	jsonFlag
}

func (q *queueArgument) parameters() url.Values {
	return url.Values{"allow_partial": {strconv.FormatBool(q.AllowPartial)}}
}

type dlqListVerb struct{ queueArgument }

func (v *dlqListVerb) Run(ctx context.Context, c *client) error {
	var listing deadletter.Listing
	switch err := c.call(ctx, http.MethodGet, route("dlq", v.Topic)+"?"+v.parameters().Encode(), nil, &listing); {
	case err != nil:
		return err
	case v.JSON:
		return printJSON(listing)
	case len(listing.Reasons) == 0:
		fmt.Println(listing.Queue, "is empty.")
		return nil
	}
	reasons := newTable(os.Stdout, "REASON", "COUNT", "REPLAYED", "LATEST DETAIL")
	for _, tally := range listing.Reasons {
		reasons.row(tally.Reason, tally.Count, tally.Replayed, tally.Detail)
	}
	err := reasons.end()
	fmt.Println()
	latest := newTable(os.Stdout, "TIME", "FEED", "SENDER", "REASON", "INPUT")
	for _, letter := range listing.Latest {
		latest.row(letter.Time, letter.Feed, cmp.Or(letter.Sender, "-"), letter.Reason, letter.Input)
	}
	return errors.Join(err, latest.end())
}

type dlqReplayVerb struct {
	queueArgument
	Sender string `placeholder:"NAME" help:"The principal whose rights hold for letters that came over HTTP and name no sender."`
}

func (v *dlqReplayVerb) Run(ctx context.Context, c *client) error {
	parameters := v.parameters()
	parameters.Set("sender", v.Sender)
	var result replay.Result
	if err := c.call(ctx, http.MethodPost, route("dlq", v.Topic, "replay")+"?"+parameters.Encode(), nil, &result); err != nil {
		return err
	} else if v.JSON {
		return printJSON(result)
	}
	fmt.Printf("Replayed %d, of which %d are dead letters again. Skipped %d that cannot be replayed.\n",
		result.Replayed, result.Refused, result.Skipped)
	if result.Held > 0 {
		fmt.Printf("Held %d for a later replay. The first is held because %s.\n", result.Held, printable(result.HeldBecause))
	}
	return nil
}
