package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/migrate"
)

type adoptVerb struct {
	Kafka   adoptKafkaVerb   `cmd:"" help:"Go on with the cluster that the brokers now are, and give up what only the old one holds."`
	Archive adoptArchiveVerb `cmd:"" help:"Go on with the cold store as it now is, and give up what only the old one holds."`
}

type adoptKafkaVerb struct {
	jsonFlag
	Yes bool `help:"Confirm that records of the command and audit chains, and events that a subscriber still waits for, may be given up too."`
}

func (v *adoptKafkaVerb) Run(ctx context.Context, c *client) error {
	return adopt(ctx, c, "kafka", api.AdoptRequest{Confirm: v.Yes}, v.JSON)
}

type adoptArchiveVerb struct{ jsonFlag }

func (v *adoptArchiveVerb) Run(ctx context.Context, c *client) error {
	return adopt(ctx, c, "archive", nil, v.JSON)
}

func adopt(ctx context.Context, c *client, what string, body any, asJSON bool) error {
	var adoption migrate.Adoption
	if err := c.call(ctx, http.MethodPost, route("adopt", what), body, &adoption); err != nil {
		return err
	}
	if asJSON {
		return printJSON(adoption)
	}
	for _, sentence := range adoption.Report {
		fmt.Println(printable(sentence))
	}
	return nil
}

func (*adoptVerb) Help() string        { return example("adopt kafka", "adopt archive") }
func (*adoptKafkaVerb) Help() string   { return example("adopt kafka", "adopt kafka --yes") }
func (*adoptArchiveVerb) Help() string { return example("adopt archive") }
