package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/config"
	"github.com/ingestd/ingestd/internal/events"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/provision"
	"github.com/ingestd/ingestd/internal/kafka/schemaregistry"
	"github.com/ingestd/ingestd/internal/topology"
)

const passwordVariable = "INGESTD_KAFKA_PASSWORD"

// clusterFlags is for the verbs that talk to Kafka themselves.
type clusterFlags struct {
	configFlag
	User string `placeholder:"NAME" help:"Log in to Kafka as this user instead of the config's, with the password in INGESTD_KAFKA_PASSWORD."`
	jsonFlag
}

func (f *clusterFlags) connect() (*config.Config, *kafka.Cluster, error) {
	c, err := config.Load(f.Config)
	if err != nil {
		return nil, nil, err
	}
	options := c.Connection
	if len(options.Brokers) == 0 { // the embedded broker, which is there only while its daemon runs
		options.Brokers = []string{c.Kafka.Embedded.Listen}
	}
	if f.User != "" {
		if os.Getenv(passwordVariable) == "" || options.SASL == nil {
			return nil, nil, usageError{errors.New("--user needs a password in " + passwordVariable + ", and kafka.sasl in the config")}
		}
		login := c.Kafka.SASL
		login.User, login.Password = f.User, os.Getenv(passwordVariable)
		if options.SASL, err = login.SASL(); err != nil {
			return nil, nil, err
		}
	}
	cluster, err := kafka.Connect(options)
	return c, cluster, err
}

type topologyVerb struct {
	Plan  planVerb `cmd:"" help:"Show what differs between the config and the topics, ACLs and registry."`
	Apply planVerb `cmd:"" help:"Make those changes: all of them, or none if one is refused."`
}

type planVerb struct {
	clusterFlags
	AllowExpiry bool `help:"Allow a shorter retention that drops records at once."`
}

func (v *planVerb) Run(ctx context.Context, command *kong.Context) error {
	c, cluster, err := v.connect()
	if err != nil {
		return err
	}
	defer cluster.Close()
	planner := &provision.Planner{
		Cluster: cluster, Topology: c.Rules.Topology, Principals: c.Principals, Replication: c.Kafka.Replication, AllowExpiry: v.AllowExpiry,
	}
	if c.Registry.URL != "" {
		if planner.Registry, err = schemaregistry.Connect(c.Registry); err != nil {
			return err
		}
	}
	plan, err := planner.Plan(ctx)
	if err != nil {
		return err
	}
	if err := v.show(plan); err != nil {
		return err
	} else if refused := plan.Count(provision.Refused); refused > 0 {
		return fmt.Errorf("nothing was changed, because %d of the changes are refused", refused)
	} else if command.Selected().Name == "plan" || changes(plan) == 0 {
		return nil
	}
	if err := plan.Apply(ctx); err != nil {
		return err
	}
	if err := v.await(ctx, planner); err != nil {
		return err
	}
	return announce(ctx, planner, plan)
}

func announce(ctx context.Context, planner *provision.Planner, plan provision.Plan) error {
	for kind, own := range map[provision.Kind]topology.OwnEvent{provision.Add: topology.TopicCreated, provision.Alter: topology.TopicChanged} {
		var news []events.News
		for _, step := range plan {
			if step.Kind == kind && step.Topic != nil && !step.Topic.Derived {
				news = append(news, events.OfTopic(own, step.Topic))
			}
		}
		if len(news) == 0 {
			continue
		}
		direct := &events.Direct{Cluster: planner.Cluster}
		if err := errors.Join(direct.Publish(ctx, planner.Topology.Own(own), news...), direct.Close()); err != nil {
			return fmt.Errorf("the changes were made, but their events could not be published: %w", err)
		}
	}
	return nil
}

func changes(plan provision.Plan) int {
	return plan.Count(provision.Add, provision.Alter, provision.Remove, provision.Refused)
}

func (v *planVerb) show(plan provision.Plan) error {
	if v.JSON {
		return printJSON(append(provision.Plan{}, plan...))
	}
	for _, step := range plan {
		fmt.Println(step.Kind, printable(step.Subject+": "+step.Detail))
	}
	if unmended := plan.Count(provision.Unmended); changes(plan) == 0 && unmended > 0 {
		fmt.Printf("\nNothing to apply, but %d of the topics differ from the config in what only Kafka's own tools can change.\n", unmended)
	} else if changes(plan) == 0 {
		fmt.Println("No changes: all is as the config says.")
	} else {
		fmt.Printf("\n%d to add, %d to change, %d to remove.\n", plan.Count(provision.Add), plan.Count(provision.Alter), plan.Count(provision.Remove))
	}
	return nil
}

// await waits until the changes show, since brokers learn of them a moment after the controller.
func (v *planVerb) await(ctx context.Context, planner *provision.Planner) error {
	for deadline := time.Now().Add(20 * time.Second); ; {
		left, err := planner.Plan(ctx)
		if err == nil && changes(left) == 0 {
			break
		} else if time.Now().After(deadline) || !sleep.For(ctx, 200*time.Millisecond) {
			return errors.Join(errors.New("the changes were accepted, but do not all show yet: run `ingestd topology plan`"), err)
		}
	}
	if !v.JSON {
		fmt.Println("Applied.")
	}
	return nil
}
