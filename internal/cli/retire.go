package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/query/correct"
)

type retireVerb struct {
	topicArgument
	Before moment `required:"" placeholder:"TIME" help:"Files whose samples all lie before this go: RFC 3339, a date, or a span back such as -3650d."`
	Why    string `placeholder:"TEXT" help:"The reason, which is kept."`
	Yes    bool   `help:"Delete the files. Without it, they are only shown."`
	jsonFlag
}

func (v *retireVerb) Run(ctx context.Context, c *client) error {
	before, _ := json.Marshal(v.Before) // strings always marshal
	var retired correct.Retired
	if err := c.withProgress().call(ctx, http.MethodPost, route("retire", v.Topic), api.Retire{Before: before, Why: v.Why, Confirm: v.Yes}, &retired); err != nil {
		return err
	} else if v.JSON {
		return printJSON(retired)
	} else if retired.Files == 0 {
		fmt.Printf("No cold file of %s ends before then, so there is nothing to retire.\n", retired.Topic)
		return nil
	}
	fmt.Println(strings.Join(retired.Names, "\n"))
	if more := retired.Files - len(retired.Names); more > 0 {
		fmt.Printf("and %d more\n", more)
	}
	what := fmt.Sprintf("%s (%s), with %s samples from %s to %s", english.Plural(retired.Files, "file", ""), humanize.IBytes(uint64(retired.Bytes)),
		humanize.Comma(retired.Samples), retired.First, retired.Last)
	if v.Yes {
		fmt.Printf("\nRetired %s. That is recorded as %s.\n", what, retired.ID)
	} else {
		fmt.Printf("\nThis would delete %s.\nNothing was deleted. To go ahead, which cannot be undone, add --yes.\n", what)
	}
	return nil
}
