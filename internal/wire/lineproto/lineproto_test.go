package lineproto

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/influxdata/line-protocol/v2/lineprotocol"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// text is how the corpus writes bytes: a string, or base64 where they are not UTF-8.
type text []byte

func (t *text) UnmarshalJSON(data []byte) error {
	var plain string
	var encoded struct{ Binary []byte }
	if json.Unmarshal(data, &plain) == nil {
		*t = text(plain)
		return nil
	}
	err := json.Unmarshal(data, &encoded)
	*t = encoded.Binary
	return err
}

type corpusCase struct {
	Input struct {
		Text        text
		DefaultTime int64
		Precision   string
	}
	Output struct {
		Error  string
		Result []struct {
			Time   int64
			Name   text
			Tags   []struct{ Key, Value text }
			Fields []struct {
				Key   text
				Value map[string]json.RawMessage
			}
		}
	}
}

var corpusTypes = map[string]topology.Type{
	"float": topology.Float64, "int": topology.Int64, "uint": topology.Uint64, "bool": topology.Bool, "string": topology.String,
}

var corpusKinds = map[string]block.Kind{
	"float": block.Decimal, "int": block.Integer, "uint": block.Integer, "bool": block.Truth, "string": block.Words,
}

func (p *Parser) describe() string {
	described := fmt.Sprintf("%q %q %d", p.Measurement, p.Tags, p.Time)
	for _, field := range p.Fields {
		described += fmt.Sprintf(" %q %d %q %x", field.Name, field.Value.Kind, field.Value.Text, math.Float64bits(field.Value.Number))
	}
	return described
}

// parseAll reads a body as a feed does, and checks the quick path against the full one on the way.
func parseAll(t *testing.T, p Parser, body []byte) (points []*Parser, failed bool) {
	for len(body) > 0 {
		line, _ := NextLine(body, false)
		body = body[min(len(line)+1, len(body)):]
		if Blank(line) {
			continue
		}
		full, quick := p, p
		err := full.Parse(line)
		if head, tail := Cut(line); head != nil && quick.Parse(slices.Concat(head, []byte(" v=1"))) == nil && quick.ParseTail(tail) {
			if err != nil || quick.describe() != full.describe() {
				t.Fatalf("%q\nquick %s\nfull  %s, %v", line, quick.describe(), full.describe(), err)
			}
		}
		if last := bytes.LastIndexByte(line, '=') + 1; last > 0 && quick.Parse(slices.Concat(line[:last], []byte("1"))) == nil {
			end := append(slices.Clone(line[last:]), '\n')
			if length := quick.ParseEnd(end, &quick.Fields[len(quick.Fields)-1].Value); length == len(end) && (err != nil || quick.describe() != full.describe()) {
				t.Fatalf("%q\nend  %s\nfull %s, %v", line, quick.describe(), full.describe(), err)
			}
		}
		points, failed = append(points, &full), failed || err != nil
	}
	return points, failed
}

func TestCorpus(t *testing.T) {
	var corpus struct{ Decode map[string]corpusCase }
	testenv.Must(t, json.Unmarshal(testenv.ReadShared(t, "line-protocol/corpus.json"), &corpus))
	if len(corpus.Decode) != 240 {
		t.Fatalf("the corpus has %d cases", len(corpus.Decode))
	}
	for name, c := range corpus.Decode {
		t.Run(name, func(t *testing.T) {
			precision, err := time.ParseDuration(c.Input.Precision)
			testenv.Must(t, err)
			points, failed := parseAll(t, Parser{Precision: int64(precision), Now: c.Input.DefaultTime}, c.Input.Text)
			// The one exception: like InfluxData's own decoder, ingestd refuses a control character in a tag.
			if wantFailure := c.Output.Error != "" || string(c.Input.Text) == "m,k=x\x01y v=1"; failed != wantFailure {
				t.Fatalf("%q: failed is %t, and the corpus says %q", c.Input.Text, failed, c.Output.Error)
			} else if !failed {
				c.compare(t, points)
			}
		})
	}
}

func (c *corpusCase) compare(t *testing.T, points []*Parser) {
	if len(points) != len(c.Output.Result) {
		t.Fatalf("%q: %d points, want %d", c.Input.Text, len(points), len(c.Output.Result))
	}
	for i, want := range c.Output.Result {
		got := points[i]
		var tags []Tag
		for _, tag := range want.Tags {
			tags = append(tags, Tag{tag.Key, tag.Value})
		}
		slices.SortFunc(tags, func(a, b Tag) int { return bytes.Compare(a.Name, b.Name) })
		if fmt.Sprint(string(got.Measurement), got.Tags, got.Time, len(got.Fields)) != fmt.Sprint(string(want.Name), tags, want.Time, len(want.Fields)) {
			t.Fatalf("%q: got %s", c.Input.Text, got.describe())
		}
		for j, field := range want.Fields {
			for kind, value := range field.Value {
				wantCell, err := block.AppendFromJSON(nil, &topology.Field{Type: corpusTypes[kind]}, []byte(value))
				testenv.Must(t, err)
				cell, err := block.AppendScalar(nil, corpusTypes[kind], &got.Fields[j].Value)
				if err != nil || !bytes.Equal(cell, wantCell) || !bytes.Equal(got.Fields[j].Name, field.Key) || got.Fields[j].Value.Kind != corpusKinds[kind] {
					t.Errorf("%q: field %d of %s is not the %s %s: %v", c.Input.Text, j, got.describe(), kind, value, err)
				}
			}
		}
	}
}

func TestAnOpenStringWaitsOnlyWhileMoreMayCome(t *testing.T) {
	data := []byte("m s=\"open\nm v=1\n")
	if line, ended := NextLine(data, true); ended {
		t.Errorf("it ended at %q, although the string could still close", line)
	}
	if line, ended := NextLine(data, false); !ended || string(line) != `m s="open` {
		t.Errorf("got %q, %t", line, ended)
	}
}

// influxPoints counts the points of a body by InfluxData's decoder alone, if it takes every one.
func influxPoints(body []byte) (points int, ok bool) {
	for decoder := lineprotocol.NewDecoderWithBytes(bytes.Clone(body)); decoder.Next(); points++ {
		seen := map[string]bool{}
		for {
			name, _, err := decoder.NextTag()
			if err != nil || seen[string(name)] {
				return 0, false
			} else if name == nil {
				break
			}
			seen[string(name)] = true
		}
		for {
			name, _, err := decoder.NextField()
			if err != nil {
				return 0, false
			} else if name == nil {
				break
			}
		}
		if _, err := decoder.Time(lineprotocol.Nanosecond, time.Time{}); err != nil {
			return 0, false
		}
	}
	return points, true
}

func FuzzAgainstInfluxData(f *testing.F) {
	for _, seed := range []string{
		"m,a=b v=1.5,w=-7i 1700000000000000000\n", "m v=-0,x=1e5,y=5.,z=18446744073709551615u\r\n# note\n\n",
		"m\\ x,a\\==\\, s=\"a\nb\\\"\",t=true -5\nm v=1", "m v=0." + strings.Repeat("3", 18),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		points, failed := parseAll(t, Parser{}, body)
		if want, ok := influxPoints(body); ok && (failed || len(points) != want) {
			t.Fatalf("%q has %d points, and ingestd found %d; failed is %t", body, want, len(points), failed)
		}
	})
}
