// Package schemaregistry keeps each topic's schema and policy in a schema registry with Confluent's API.
package schemaregistry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/ingestd/ingestd/internal/topology"
)

// Options says how to reach a registry. The URL has no credentials, so that errors may quote it.
type Options struct{ URL, User, Password string }

// Registry is safe for concurrent use.
type Registry struct{ client *sr.Client }

// Connect needs no registry to be up.
func Connect(options Options) (*Registry, error) {
	settings := []sr.ClientOpt{sr.URLs(strings.TrimSuffix(options.URL, "/")), sr.UserAgent("ingestd"), sr.HTTPClient(&http.Client{Timeout: 10 * time.Second})}
	if options.User != "" {
		settings = append(settings, sr.BasicAuth(options.User, options.Password))
	}
	client, err := sr.NewClient(settings...)
	return &Registry{client}, err
}

// Change is a topic whose schema is not registered as the config has it.
type Change struct {
	Subject string
	New     bool
	Summary string
	// Refusal is why it must not be made, or nil.
	Refusal error
	// Behind is set if the only break is that the config lacks columns.
	Behind bool
	text   string
}

// Plan compares each declared topic with its subject's latest version.
func (r *Registry) Plan(ctx context.Context, topics *topology.Topology) (changes []Change, err error) {
	const latest = -1
	for _, topic := range topics.Topics() {
		if topic.Class == topology.DeadLetter {
			continue
		}
		facts, change := factsOf(topic), Change{Subject: topic.Name + "-value"}
		registered, err := r.client.SchemaByVersion(ctx, change.Subject, latest)
		if notFound(err) {
			change.New, change.Summary = true, "a new subject"
		} else if err != nil {
			return nil, fmt.Errorf("no answer from the registry: %w", err)
		} else if old, err := readFacts(registered.Schema.Schema); err != nil {
			change.Refusal = err
		} else if harmless, breaking := facts.compare(old); len(breaking) > 0 {
			change.Refusal = fmt.Errorf("it would break readers, since %s: give the new form a new name", strings.Join(breaking, ", and "))
			change.Behind = !slices.ContainsFunc(breaking, func(what string) bool { return !strings.HasSuffix(what, removed) })
		} else if len(harmless) > 0 {
			facts.Revision, change.Summary = old.Revision, strings.Join(harmless, "; ")
		} else {
			continue
		}
		facts.Revision++
		change.text = facts.text(topic.Name)
		changes = append(changes, change)
	}
	return changes, nil
}

// Apply registers a change that was not refused.
func (r *Registry) Apply(ctx context.Context, change Change) error {
	// A registry's own rules see neither units nor widths, and call an added property a break. Plan has judged instead.
	// Apicurio answers 404 where a subject has no rule to lift.
	if !change.New {
		if err := r.client.SetCompatibility(ctx, sr.SetCompatibility{Level: sr.CompatNone}, change.Subject)[0].Err; err != nil && !notFound(err) {
			return fmt.Errorf("set the compatibility of %s: %w", change.Subject, err)
		}
	}
	const unset = -1
	if _, err := r.client.RegisterSchema(ctx, change.Subject, sr.Schema{Schema: change.text, Type: sr.TypeJSON}, unset, unset); err != nil {
		return fmt.Errorf("register %s: %w", change.Subject, err)
	}
	return nil
}

func notFound(err error) bool {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	return answered && answer.StatusCode == http.StatusNotFound
}

// Refusals joins the refusals among some changes.
func Refusals(changes []Change) error {
	var errs []error
	for _, change := range changes {
		if change.Refusal != nil {
			errs = append(errs, fmt.Errorf("the schema %s is refused: %w", change.Subject, change.Refusal))
		}
	}
	return errors.Join(errs...)
}
