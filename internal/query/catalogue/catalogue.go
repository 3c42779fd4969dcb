// Package catalogue keeps what people and programs say of shots, as attributes and notes, and searches it.
package catalogue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ingestd/ingestd/internal/archive"
	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/block"
)

// ErrInvalid marks an attribute, a note or a condition that makes no sense.
var ErrInvalid = errors.New("catalogue")

// mostNames bounds the attributes that the shots of a machine have between them.
const mostNames = 10_000

// Catalogues has those of an archive's machines. It is safe for concurrent use.
type Catalogues struct {
	Archive *archive.Archive
	Memory  *memory.Budget

	byMachine sync.Map
}

// Of returns a machine's catalogue, which is empty until it has been refreshed.
func (c *Catalogues) Of(machine string) *Catalogue {
	found, known := c.byMachine.Load(machine)
	if !known {
		made := &Catalogue{machine: machine, hold: c.Memory.Lasting(memory.Index)}
		(*reader)(made).Reset()
		made.journal = c.Archive.Journal(machine+archive.CatalogueSuffix, (*reader)(made))
		found, _ = c.byMachine.LoadOrStore(machine, made)
	}
	return found.(*Catalogue)
}

// Catalogue is that of one machine. Its journal has every change, and it has the latest of each attribute.
type Catalogue struct {
	machine string
	journal *archive.Journal
	hold    *memory.Hold

	mu    sync.RWMutex
	shots map[string]entry
	// An attribute is kept under the place of its name in names. kinds has all that its values have ever been.
	names  []string
	places map[string]int
	kinds  []kind
}

// entry is what is known of one shot. Its slices never change.
type entry struct {
	// attributes is packed, since a facility has millions.
	attributes pack.Reader
	notes      []Note
}

// Page is a shot's attributes and notes, as the routes show them.
type Page struct {
	Attributes map[string]json.RawMessage `json:"attributes,omitempty"`
	Notes      []Note                     `json:"notes,omitempty"`
}

// Note is a dated remark on a shot.
type Note struct {
	Time string `json:"time"`
	By   string `json:"by"`
	Text string `json:"text"`
}

// Attributes has values by shot and name. A null takes an attribute away.
type Attributes map[string]map[string]json.RawMessage

// change is the body of an entry of the journal. Its notes are by shot.
type change struct {
	Attributes Attributes        `json:"attributes,omitempty"`
	Notes      map[string]string `json:"notes,omitempty"`
}

// Refresh learns what other daemons have added.
func (c *Catalogue) Refresh(ctx context.Context) error { return c.journal.Refresh(ctx) }

// Lacks refreshes the catalogue, and says why it may not be whole.
func (c *Catalogue) Lacks(ctx context.Context) []loss.Lack {
	if err := c.Refresh(ctx); err != nil {
		return []loss.Lack{loss.OfJournal("the attributes and notes of "+c.machine, err)}
	}
	return nil
}

// Set durably gives some shots attributes, all at once.
func (c *Catalogue) Set(ctx context.Context, by string, attributes Attributes) error {
	fresh, count := map[string]bool{}, 0
	for id, values := range attributes {
		for name, text := range values {
			if _, err := parseValue(text); cmp.Or(err, checkName(name)) != nil {
				return fmt.Errorf("%w: attribute %.64q of shot %.64s: %w", ErrInvalid, name, id, cmp.Or(checkName(name), err))
			} else if _, known := c.placeOf(name); !known {
				fresh[name] = true
			}
			count++
		}
	}
	if count == 0 {
		return fmt.Errorf("%w: give at least one attribute", ErrInvalid)
	} else if len(c.knownNames())+len(fresh) > mostNames {
		return fmt.Errorf("%w: the shots of a machine can have %d names of attributes between them, which is the limit", ErrInvalid, mostNames)
	}
	_, err := c.journal.Append(ctx, -1, by, "", change{Attributes: attributes})
	return err
}

// AddNote durably adds one to a shot.
func (c *Catalogue) AddNote(ctx context.Context, by, id, text string) error {
	const longest = 16 << 10
	if strings.TrimSpace(text) == "" || len(text) > longest {
		return fmt.Errorf("%w: a note has some text, of at most %d bytes", ErrInvalid, longest)
	}
	_, err := c.journal.Append(ctx, -1, by, "", change{Notes: map[string]string{id: text}})
	return err
}

// Page returns that of a shot.
func (c *Catalogue) Page(id string) Page {
	c.mu.RLock()
	defer c.mu.RUnlock()
	found := c.shots[id]
	page := Page{Notes: found.notes}
	for place, value := range unpack(found.attributes) {
		if page.Attributes == nil {
			page.Attributes = map[string]json.RawMessage{}
		}
		page.Attributes[c.names[place]] = value.json()
	}
	return page
}

func (c *Catalogue) placeOf(name string) (place int, known bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	place, known = c.places[name]
	return place, known
}

func (c *Catalogue) knownNames() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clip(c.names)
}

// reader fills a catalogue from its journal.
type reader Catalogue

func (r *reader) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shots, r.places, r.names, r.kinds = map[string]entry{}, map[string]int{}, nil, nil
	r.hold.Release()
}

func (r *reader) Take(from *archive.Entry) error {
	const shotBytes, noteBytes = 150, 100
	var heard change
	if err := json.Unmarshal(from.Body, &heard); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	grown := -shotBytes * len(r.shots)
	for id, values := range heard.Attributes {
		known := r.shots[id]
		packed, err := r.merged(known.attributes, values)
		if err != nil {
			return err
		}
		r.shots[id], grown = entry{packed, known.notes}, grown+len(packed)-len(known.attributes)
	}
	for id, text := range heard.Notes {
		known := r.shots[id]
		known.notes = append(slices.Clip(known.notes), Note{block.FormatTime(from.At), from.By, text})
		r.shots[id], grown = known, grown+noteBytes+len(text)
	}
	r.hold.Resize(r.hold.Size() + int64(grown+shotBytes*len(r.shots)))
	return nil
}

// merged returns a shot's attributes with some that are newer.
func (r *reader) merged(known pack.Reader, newer map[string]json.RawMessage) (pack.Reader, error) {
	var w pack.Writer
	for place, kept := range unpack(known) {
		if newer[r.names[place]] == nil {
			kept.pack(&w, place)
		}
	}
	for name, text := range newer {
		value, err := parseValue(text)
		if err != nil {
			return nil, err
		} else if value.kind == none {
			continue
		}
		place, listed := r.places[name]
		if !listed {
			place, r.places[name] = len(r.names), len(r.names)
			r.names, r.kinds = append(r.names, name), append(r.kinds, none)
		}
		r.kinds[place] |= value.kind
		value.pack(&w, place)
	}
	return bytes.Clone(w), nil
}
