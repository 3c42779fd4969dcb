package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/ingestd/ingestd/internal/deadletter"
)

type dlqVerb struct {
	List   dlqListVerb   `cmd:"" help:"Show a topic's dead letters: counts by reason, and the latest."`
	Replay dlqReplayVerb `cmd:"" help:"Send a topic's dead letters through today's config, each once."`
}

type queueArgument struct {
	Topic string `arg:"" predictor:"queue" help:"A topic, or unrouted for the letters of none."`
	jsonFlag
}

type dlqListVerb struct{ queueArgument }

func (v *dlqListVerb) Run(ctx context.Context, c *client) error {
	var listing deadletter.Listing
	switch err := c.call(ctx, http.MethodGet, route("dlq", v.Topic), nil, &listing); {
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
	latest := newTable(os.Stdout, "TIME", "FEED", "REASON", "INPUT")
	for _, letter := range listing.Latest {
		latest.row(letter.Time, letter.Feed, letter.Reason, letter.Input)
	}
	return errors.Join(err, latest.end())
}

type dlqReplayVerb struct{ queueArgument }

func (v *dlqReplayVerb) Run(ctx context.Context, c *client) error {
	var result struct{ Replayed, Refused, Skipped int }
	if err := c.call(ctx, http.MethodPost, route("dlq", v.Topic, "replay"), nil, &result); err != nil {
		return err
	} else if v.JSON {
		return printJSON(result)
	}
	fmt.Printf("Replayed %d, of which %d are dead letters again. Skipped %d that cannot be replayed.\n",
		result.Replayed, result.Refused, result.Skipped)
	return nil
}
