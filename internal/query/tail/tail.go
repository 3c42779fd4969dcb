// Package tail shows the records of any class as JSON lines, one for each sample, event or document.
package tail

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/cloudevent"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

const topicMember = "topic"

// Printer writes records as JSON lines, and leaves out the samples that a resend repeats.
type Printer struct {
	out      io.Writer
	lines    *json.Encoder
	recent   record.Recent
	decoders map[string]*block.Decoder
	parts    map[partition]*record.Assembler
	// FalseStamp, if set, is called with each record that shows that another writer has used a daemon's numbers.
	FalseStamp func(*kgo.Record)
	// Author, if set, returns the principal for whom a trusted daemon has signed a record.
	Author func(*kgo.Record) (name string, signed bool)
	// Room, if set, is asked before the samples that one partition has in parts take so many bytes.
	Room func(bytes int64) error
}

type partition struct {
	topic string
	index int32
}

// NewPrinter returns a printer that has seen nothing.
func NewPrinter(out io.Writer) *Printer {
	lines := json.NewEncoder(out)
	lines.SetEscapeHTML(false)
	return &Printer{out: out, lines: lines, decoders: map[string]*block.Decoder{}, parts: map[partition]*record.Assembler{}}
}

// Print shows a record in the form of its topic's class. A record that is not in that form is shown as a document.
func (p *Printer) Print(topic *topology.Topic, r *kgo.Record) error {
	stamp, err := record.ReadStamp(r)
	if topic.Class == topology.Measurement && err == nil && record.IsPart(r) {
		return p.printPart(topic, r, stamp)
	} else if topic.Class.HasSamples() && err == nil {
		if p.decoders[topic.Name] == nil {
			p.decoders[topic.Name] = &block.Decoder{KeyName: topic.Key}
		}
		if c, err := record.Decode(r, p.decoders[topic.Name], &stamp); err == nil && c.Block != nil {
			return p.printSamples(r, stamp, c.Unpack())
		} else if err == nil {
			return p.printDeletion(topic, r, stamp)
		}
	}
	if topic.Class == topology.Event {
		if e, err := cloudevent.FromRecord(r); err == nil {
			return p.printEvent(r, stamp, e)
		}
	}
	return p.PrintDocument(r)
}

// printPart shows the sample that a part completes.
func (p *Printer) printPart(topic *topology.Topic, r *kgo.Record, stamp record.Stamp) error {
	where := partition{r.Topic, r.Partition}
	if p.parts[where] == nil {
		p.parts[where] = &record.Assembler{Room: p.Room}
	}
	whole, err := p.parts[where].Add(r, stamp, nil)
	if errors.Is(err, record.ErrBadPart) {
		return p.PrintDocument(r)
	} else if whole == nil {
		return err
	}
	defer p.parts[where].Forget(stamp)
	return p.Print(topic, whole)
}

// printDeletion shows a state record that has no row, unless it only repeats the key's state.
func (p *Printer) printDeletion(topic *topology.Topic, r *kgo.Record, stamp record.Stamp) error {
	if p.repeated(r, stamp) || record.History(r) == record.NoRow {
		return nil
	}
	return p.lines.Encode(map[string]any{topicMember: r.Topic, topic.Key: string(r.Key), "deleted": true})
}

// fresh returns the record's sample numbers that have not been shown, and marks them as shown.
func (p *Printer) fresh(r *kgo.Record, stamp record.Stamp) []sequence.Range {
	fresh, clash := p.recent.Fresh(r, stamp)
	if clash && p.FalseStamp != nil {
		p.FalseStamp(r)
	}
	p.recent.Add(r, stamp)
	return fresh
}

func (p *Printer) repeated(r *kgo.Record, stamp record.Stamp) bool {
	return stamp.Numbers.Len() > 0 && len(p.fresh(r, stamp)) == 0
}

func (p *Printer) printSamples(r *kgo.Record, stamp record.Stamp, b *block.Block) error {
	for _, numbers := range p.fresh(r, stamp) {
		table := tableOf(r.Topic, b.Slice(int(numbers.From-stamp.Numbers.From), int(numbers.To-stamp.Numbers.From)))
		lines := tabular.NewJSONLines(p.out, table)
		if err := errors.Join(lines.Write(table), lines.Close()); err != nil {
			return err
		}
	}
	return nil
}

// tableOf returns a block as a table: a column for the topic, then the columns that a read gives.
func tableOf(topic string, b *block.Block) *block.Table {
	columns := append(b.Identity(b.Schema), b.Columns...)
	if b.Schema.Counts {
		columns[len(columns)-1] = b.Values()
	}
	if b.Schema.HasUnit() {
		columns = append(columns, block.Text(topology.UnitColumn, b.Unit))
	}
	name := topicMember
	for slices.ContainsFunc(columns, func(column block.Column) bool { return column.Name == name }) {
		name = "_" + name
	}
	return &block.Table{Rows: b.Rows, Columns: slices.Insert(columns, 0, block.Text(name, topic))}
}

func (p *Printer) printEvent(r *kgo.Record, stamp record.Stamp, e *cloudevent.Event) error {
	if p.repeated(r, stamp) {
		return nil
	}
	if e.Extensions()[topicMember] == nil {
		e.SetExtension(topicMember, r.Topic)
	}
	_, err := p.out.Write(append(cloudevent.Text(e), '\n'))
	return err
}

type document struct {
	Topic     string            `json:"topic"`
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Time      string            `json:"time"`
	Key       string            `json:"key"`
	Headers   map[string]string `json:"headers"`
	Value     any               `json:"value"`
	// Author is set for a proposal, a command or an audit record. It is null unless a trusted daemon has signed the record.
	Author json.RawMessage `json:"author,omitempty"`
}

// PrintDocument shows a record with its place and headers. A value that is not JSON is shown as text.
func (p *Printer) PrintDocument(r *kgo.Record) error {
	stamp, foreign := record.ReadStamp(r)
	if errors.Is(foreign, record.ErrFalseStamp) && p.FalseStamp != nil {
		p.FalseStamp(r)
	} else if !topology.ChainName(r.Topic) && p.repeated(r, stamp) { // an auditor sees every record of a chain
		return nil
	}
	shown := document{r.Topic, r.Partition, r.Offset, block.FormatTime(r.Timestamp.UnixNano()), string(r.Key), map[string]string{}, string(r.Value), nil}
	for _, header := range slices.Backward(r.Headers) { // of two with one name, the first is what a signature is checked for
		shown.Headers[header.Key] = string(header.Value)
	}
	if p.Author != nil && topology.SignedName(r.Topic) {
		shown.Author = json.RawMessage("null")
		if name, signed := p.Author(r); signed {
			shown.Author, _ = json.Marshal(name) // strings always marshal
		}
	}
	if json.Valid(r.Value) {
		shown.Value = json.RawMessage(bytes.ToValidUTF8(r.Value, []byte("\uFFFD")))
	}
	return p.lines.Encode(shown)
}
