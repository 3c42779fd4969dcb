package cli

import (
	"context"
	"fmt"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest/opcuafeed"
)

type browseVerb struct {
	Server string `arg:"" help:"The server's address, as opc.tcp://HOST:PORT."`
	Config string `short:"c" type:"existingfile" placeholder:"FILE" help:"A config with a feed of that server, whose certificates and user are then used."`
}

func (v *browseVerb) Run(ctx context.Context) error {
	server := opcuafeed.Server{URL: v.Server, Security: opcuafeed.NoSecurity}
	if err := config.ValidateOPCUAURL(v.Server); err != nil {
		return usageError{err}
	} else if v.Config != "" {
		if server, err = v.configured(); err != nil {
			return err
		}
	}
	return server.Browse(ctx, func(found opcuafeed.Variable) {
		if found.Unit != "" {
			found.Type += " in " + found.Unit
		}
		fmt.Printf("- {node: %q, key: %q}  # %s\n", found.Node, found.Path, printable(found.Type))
	})
}

func (v *browseVerb) configured() (opcuafeed.Server, error) {
	c, err := config.Load(v.Config)
	if err != nil {
		return opcuafeed.Server{}, err
	}
	for _, feed := range c.Feeds {
		if spec, is := feed.Spec.(*opcuafeed.Spec); is && spec.URL == v.Server {
			return spec.Server, nil
		}
	}
	return opcuafeed.Server{}, fmt.Errorf("%s has no feed with the url %s", v.Config, v.Server)
}
