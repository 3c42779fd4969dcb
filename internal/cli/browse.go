package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/ingest/epicsfeed"
	"github.com/ingestd/ingestd/internal/ingest/opcuafeed"
)

type browseVerb struct {
	Server string   `arg:"" help:"The server's address, as opc.tcp://HOST:PORT, or as ca://HOST or pva://HOST with an optional port."`
	PVs    []string `arg:"" optional:"" name:"pv" help:"The PVs to describe, since an IOC cannot list them."`
	Config string   `short:"c" type:"existingfile" placeholder:"FILE" help:"A config with a feed of that OPC UA server, whose certificates and user are then used."`
}

func (v *browseVerb) Run(ctx context.Context) error {
	switch protocol, address, _ := strings.Cut(v.Server, "://"); {
	case protocol != "ca" && protocol != "pva" && len(v.PVs) == 0:
		return v.browseOPCUA(ctx)
	case protocol != "ca" && protocol != "pva", len(v.PVs) == 0, v.Config != "":
		return usageError{errors.New("give either opc.tcp://HOST:PORT, or ca://HOST or pva://HOST with the names of some PVs")}
	default:
		return v.browsePVs(ctx, address, protocol == "pva")
	}
}

func (v *browseVerb) browsePVs(ctx context.Context, address string, pvAccess bool) error {
	for _, name := range v.PVs {
		if err := config.ValidatePV(name); err != nil {
			return usageError{err}
		}
	}
	found, err := epicsfeed.Browse(ctx, address, pvAccess, v.PVs)
	for _, pv := range found {
		if pv.Problem != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s", pv.Name, printable(pv.Problem)))
			continue
		}
		field := "type: " + pv.Type.String()
		if len(pv.Shape) > 0 {
			field += ", shape: " + strings.ReplaceAll(fmt.Sprint(pv.Shape), " ", ", ")
		}
		if pv.Unit != "" {
			field += fmt.Sprintf(", unit: %q", pv.Unit)
		}
		fmt.Printf("- {pv: %q}  # {%s}\n", pv.Name, field)
	}
	return err
}

func (v *browseVerb) browseOPCUA(ctx context.Context) error {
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
