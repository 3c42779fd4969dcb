package coldindex

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/formatversion"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Handle is what it takes to open the very file that was indexed.
type Handle struct {
	coldfile.Ref
	// Sum is the checksum in its footer.
	Sum string `json:"sum"`
	// Shortcut is nil unless the footer is large.
	Shortcut *coldfile.Shortcut `json:"shortcut,omitempty"`
	// Unreadable is set for a file whose footer could never be read, so that it may hold anything.
	// It is ErrChanged if the index has lost the file's entry.
	Unreadable error `json:"-"`

	// stale points to the partition's flag. Setting it makes the partition be indexed again.
	stale *atomic.Bool
}

// Entry is the index's record of one file. It does not change once readers have it.
type Entry struct {
	Handle
	// Extent is where its samples lie.
	Extent block.Extent `json:"extent"`
	// Seen is the numbers that its footer lists.
	Seen sequence.Set `json:"seen,omitempty"`
	// Announced is the rows of a file of shots.
	Announced []shot.Shot `json:"announced,omitempty"`
	// SchemaText is the JSON of its schema, which files with the same columns share.
	SchemaText string    `json:"schema"`
	Sections   []Section `json:"sections,omitempty"`

	// journal is nil unless it has the entry, at line.
	journal *os.File
	line    line
}

// summary is an entry plus the details that only its partition's index needs.
type summary struct {
	*Entry
	Progress       coldfile.Progress `json:"progress"`
	NewSeriesCount int               `json:"new_series,omitempty"`
	// AllSeries is how many series the partition had with this file. It shows that a line with new ones has been lost.
	AllSeries int `json:"all_series"`
	// newSeries has all of the file's series, until the partition has left out those that it knows.
	newSeries  []SeriesName
	packedRuns [][]byte // of each section
}

// ErrChanged means that a file is not the one that was indexed. The next look mends the index.
var ErrChanged = errors.New("it was replaced since it was indexed")

// Open opens the file. The caller must Close it.
func (h *Handle) Open(ctx context.Context, store coldstore.Store) (*coldfile.File, error) {
	if h.Unreadable != nil {
		return nil, h.Unreadable
	}
	file, err := h.Shortcut.Open(ctx, store, h.Ref)
	if err == nil && file.Sum() != h.Sum {
		file.Close()
		h.stale.Store(true)
		return nil, fmt.Errorf("cold file %s: %w", h.Name(), ErrChanged)
	}
	return file, err
}

// Schema returns the file's columns.
func (e *Entry) Schema() (*topology.Schema, error) {
	if e.Unreadable != nil {
		return nil, e.Unreadable
	}
	schema := &topology.Schema{}
	return schema, json.Unmarshal([]byte(e.SchemaText), schema)
}

// summarise reads a file's footer, and fails only if the store does. A damaged or newer file gets an entry marked
// Unreadable.
func summarise(ctx context.Context, store coldstore.Store, ref coldfile.Ref) (*summary, error) {
	s, err := readSummary(ctx, store, ref)
	if errors.Is(err, coldfile.ErrDamaged) || errors.Is(err, formatversion.ErrNewer) {
		return &summary{Entry: &Entry{Handle: Handle{Ref: ref, Unreadable: err}, Extent: block.Everything()}}, nil
	}
	return s, err
}

// parsing bounds the bytes of footers that are parsed at once, since that takes several times their size.
const mostParsing = 4 << 20

var parsing = semaphore.NewWeighted(mostParsing)

func readSummary(ctx context.Context, store coldstore.Store, ref coldfile.Ref) (*summary, error) {
	file, err := coldfile.Open(ctx, store, ref)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	weight := min(file.Memory(), mostParsing)
	if err := parsing.Acquire(ctx, weight); err != nil {
		return nil, err
	}
	defer parsing.Release(weight)
	// These texts are parts of the footer, so the clones let the footer be freed.
	handle := Handle{Ref: file.Ref, Sum: strings.Clone(file.Sum()), Shortcut: file.Shortcut()}
	s := &summary{Entry: &Entry{Handle: handle, SchemaText: strings.Clone(file.SchemaText())}}
	if s.Progress, err = file.Progress(); err != nil {
		return nil, err
	}
	s.Seen, s.Progress.Seen = s.Progress.Seen, nil
	runs, err := file.Runs()
	for _, run := range runs {
		s.Extent.Add(file.Schema, &run.Series, run.First, run.Last)
		s.newSeries = append(s.newSeries, NameOf(file.Schema, &run.Series))
	}
	s.Sections, s.packedRuns = packSections(s.Sum, file.Schema, runs)
	if machine, _, _ := strings.Cut(ref.Topic, "."); err == nil && ref.Topic == topology.ShotsName(machine) {
		err = file.Each(func(b *block.Block) error {
			s.Announced = append(s.Announced, shot.FromHistory(b)...)
			return nil
		})
	}
	return s, err
}
