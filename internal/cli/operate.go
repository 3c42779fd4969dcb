package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/status"
	"github.com/ingestd/ingestd/internal/topology"
)

type flushVerb struct{}

func (*flushVerb) Run(ctx context.Context, c *client) error {
	defer showWhile(func(waited time.Duration) string { return "Publishing and tiering: " + waited.String() })()
	return c.call(ctx, http.MethodPost, route("flush"), nil, nil)
}

type statusVerb struct {
	jsonFlag
	Ready bool `help:"Only say, by the exit code, whether feeds are accepted. For health checks."`
}

func (v *statusVerb) Run(ctx context.Context, c *client) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if v.Ready {
		return c.call(ctx, http.MethodGet, "/readyz", nil, nil)
	}
	var report status.Report
	err := c.call(ctx, http.MethodGet, route("status"), nil, &report)
	if err != nil {
		return err
	}
	if v.JSON {
		err = printJSON(report)
	} else {
		err = printStatus(&report)
	}
	if err == nil && !report.OK {
		return fmt.Errorf("the daemon reports problems (%d); docs/runbook.md says what to do about each", len(report.Problems))
	}
	return err
}

func printStatus(s *status.Report) error {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	for _, problem := range s.Problems {
		fmt.Println("PROBLEM", problem)
	}
	if s.OK {
		fmt.Println("All is well.")
	}
	kafka := map[bool]string{true: "up", false: "unreachable"}[s.Kafka.Up] + " at " + strings.Join(s.Kafka.Brokers, ", ")
	if s.Kafka.Embedded {
		kafka += " (the embedded broker)"
	}
	reload := "none"
	if s.Reload != nil {
		reload = map[bool]string{true: "applied", false: "refused"}[s.Reload.Error == ""] + " at " + s.Reload.Time
	}
	fmt.Println()
	for _, gate := range s.Gates {
		fmt.Printf("Gate:    %s, for %s: %s\n", printable(gate.Name), gate.Topic, gate.State)
	}
	fmt.Printf("Kafka:   %s\nSpool:   %s waiting for Kafka; %s of %s on disk\nMemory:  %s\nReload:  %s\nLetters: %s of no topic\n\n",
		kafka, size(s.Spool.Unconfirmed), size(s.Spool.Size), size(s.Spool.MaxSize), describeMemory(&s.Memory), reload, humanize.Comma(s.Unrouted))

	feeds := newTable(os.Stdout, "FEED", "TYPE", "ADDRESS", "CONNECTIONS", "SAMPLES", "PER SECOND", "LOST")
	for _, f := range s.Feeds {
		feeds.row(f.Name, f.Type, f.Address, f.Connections, humanize.Comma(f.Samples), humanize.Comma(int64(math.Round(f.Rate))), humanize.Comma(f.Lost))
	}
	err := feeds.end()
	fmt.Println()
	topics := newTable(os.Stdout, "TOPIC", "ACCEPTED", "PUBLISHED", "TIERED", "DEAD LETTERS", "SPOOLED", "TIERING LAG")
	for _, t := range s.Topics {
		lag := "-"
		if t.LagRecords > 0 {
			lag = topology.FormatDuration(time.Duration(t.LagSeconds) * time.Second)
		}
		topics.row(t.Name, humanize.Comma(t.Accepted), humanize.Comma(t.Published), humanize.Comma(t.Tiered),
			humanize.Comma(t.DeadLetters), size(t.SpoolBytes), lag)
	}
	return errors.Join(err, topics.end(), printLastShots(s.LastShots), printPVs(s.Feeds), printHosts(s.Hosts))
}

func describeMemory(m *status.Memory) string {
	size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	text := fmt.Sprintf("%s held of a budget of %s, under a limit of %s", size(m.Held), size(m.Budget), size(m.Limit))
	for _, account := range m.Uses {
		if account.Waiting > 0 {
			text += fmt.Sprintf("; %s %s with %d waiting", account.Use, size(account.Bytes), account.Waiting)
		} else if account.Bytes >= 1<<20 {
			text += fmt.Sprintf("; %s %s", account.Use, size(account.Bytes))
		}
	}
	return text
}

func printHosts(hosts []status.Host) error {
	if len(hosts) == 0 {
		return nil
	}
	fmt.Println()
	rows := newTable(os.Stdout, "OTHER DAEMON", "SERVICES", "HEARD", "FEEDS", "PROBLEMS")
	for _, h := range hosts {
		heard := (time.Duration(h.Heard) * time.Second).String() + " ago"
		if h.Silent {
			heard += ", SILENT"
		}
		rows.row(h.Host+" "+h.ID, strings.Join(h.Services, ", "), heard, len(h.Feeds), len(h.Problems))
	}
	return rows.end()
}

func printPVs(feeds []status.Feed) error {
	if !slices.ContainsFunc(feeds, func(f status.Feed) bool { return len(f.PVs) > 0 }) {
		return nil
	}
	fmt.Println()
	pvs := newTable(os.Stdout, "ITEM", "FEED", "STATE", "LAST UPDATE", "SEVERITY", "UNIT", "MISSED")
	for _, f := range feeds {
		for _, pv := range f.PVs {
			age := "never"
			if pv.Age != nil {
				age = (time.Duration(*pv.Age) * time.Second).String() + " ago"
			}
			pvs.row(pv.Name, f.Name, map[bool]string{true: "connected", false: "disconnected"}[pv.Connected], age, pv.Severity, pv.Unit, pv.Missed)
		}
	}
	return pvs.end()
}
