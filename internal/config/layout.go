package config

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest/framefeed"
	"github.com/ingestd/ingestd/internal/wire/frames"
)

const largestHeader = 64 << 10

type layoutReader struct {
	*frames.Layout
	counts           string
	scratchpadCounts bool
}

func readLayout(n *node, options *framefeed.Options, overUDP bool) {
	r, sample, order := &layoutReader{Layout: &options.Layout}, &options.Sample, ""
	width := 8 * sample.Type.Size()
	if !n.read(settings{
		"order":      oneOf(&order, "interleaved", "planar"),
		"rows":       integer(&r.Rows, 1, frames.MaxPacket),
		"group_rows": integer(&r.GroupRows, 1, frames.MaxPacket),
		"bits":       integer(&sample.Bits, 1, width),
		"shift":      integer(&sample.Shift, 0, width-1),
		"header":     r.readHeader,
		"scratchpad": r.readScratchpad,
		"channel_ids": func(n *node) {
			n.read(settings{"mask": bitPattern(&r.IDMask, 8), "first": bitPattern(&r.FirstID, 8)}, "mask")
		},
		"event_rows": func(n *node) {
			r.Event = frames.Event{Mask: 1<<32 - 1, Words: 1}
			n.read(settings{"pattern": bitPattern(&r.Event.Pattern, 32), "mask": bitPattern(&r.Event.Mask, 32), "words": integer(&r.Event.Words, 1, 64)}, "pattern")
		},
	}) {
		return
	}
	r.Planar = order == "planar"
	r.CountRows = map[string]int{"rows": 1, "groups": r.GroupRows}[r.counts]
	if n.child("shift") != nil {
		sample.Bits = cmp.Or(sample.Bits, width-sample.Shift)
	}
	n.check(r.validate(*sample, options.RowSize(), options.Channels[0].Elements() > 1, overUDP))
}

// word reads where a number is, and perhaps more settings beside that.
func word(into *frames.Word, within *int, more settings) setter {
	return func(n *node) {
		at, known := 0, settings{"type": parsed(into, frames.ParseWord)}
		known["at"] = integer(&at, 0, largestHeader)
		maps.Copy(known, more)
		if n.read(known, "at", "type") && at+into.Size > *within {
			n.fail("it ends at byte %d, past the size of %d", at+into.Size, *within)
		}
		into.At = at
	}
}

// readSize comes before the other settings, whose places it bounds.
func readSize(n *node, into *int) {
	if given := n.child("size"); given != nil {
		integer(into, 1, largestHeader)(given)
	}
}

func (r *layoutReader) counter(within *int) setter {
	return func(n *node) {
		if r.counts != "" {
			n.fail("a layout has one counter")
		}
		r.counts = "rows"
		word(&r.Counter, within, settings{"counts": oneOf(&r.counts, "rows", "groups", "packets")})(n)
	}
}

func (r *layoutReader) readScratchpad(n *node) {
	readSize(n, &r.Scratchpad)
	r.scratchpadCounts = n.child("counter") != nil
	n.read(settings{"size": later, "counter": r.counter(&r.Scratchpad)}, "size")
}

func (r *layoutReader) readHeader(n *node) {
	h, includesHeader, lostWhen := &r.Header, false, ""
	readSize(n, &h.Size)
	h.LengthUnit, h.TimeUnit = 1, time.Nanosecond
	n.read(settings{
		"size":    later,
		"magic":   parsed(&h.Magic, parseMagic),
		"length":  word(&h.Length, &h.Size, settings{"unit": integer(&h.LengthUnit, 1, largestHeader), "includes_header": truth(&includesHeader)}),
		"counter": r.counter(&h.Size),
		"time": word(&h.Time, &h.Size, settings{
			"unit": duration(&h.TimeUnit, time.Nanosecond), "epoch": parsed(&h.Epoch, block.ParseTime), "nanoseconds": word(&h.Nanoseconds, &h.Size, nil),
		}),
		"lost":    word(&h.Lost, &h.Size, settings{"when": oneOf(&lostWhen, "before", "after")}),
		"channel": word(&h.Channel, &h.Size, settings{"first": bitPattern(&h.FirstChannel, 32)}),
	}, "size")
	h.LostAfter = lostWhen == "after"
	if includesHeader {
		h.Overhead = h.Size
	}
	if len(h.Magic) > h.Size {
		n.at("magic").fail("it is longer than the header")
	}
}

func parseMagic(text string) ([]byte, error) {
	magic, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil || len(magic) == 0 {
		return nil, fmt.Errorf("%q is not bytes in hexadecimal, in the order that they are sent, such as 7b 05", text)
	}
	return magic, nil
}

func (r *layoutReader) validate(sample frames.Sample, samplesSize int, arrays, overUDP bool) error {
	h, rowSize := &r.Header, samplesSize+r.Scratchpad
	perRow := r.Scratchpad > 0 || r.IDMask != 0 || r.Event.Words > 0
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{sample.Bits > 0 && sample.Type.Float(), "bits and shift are for samples that are integers"},
		{sample.Bits+sample.Shift > 8*sample.Type.Size(), "bits and shift together are more than the sample has"},
		{perRow && (r.Planar || h.Channel.Size > 0), "scratchpad, channel_ids and event_rows are for interleaved rows"},
		{arrays && (r.Planar || h.Channel.Size > 0 || r.IDMask != 0), "a planar order, header.channel and channel_ids are for samples that are single numbers"},
		{h.Size > 0 && (r.Event.Words > 0 || r.scratchpadCounts), "with a header there can be no event_rows, and the counter is in the header"},
		{h.Size == 0 && perRow && r.Rows > 0, "rows is for packets, and with no header these come row by row"},
		{4*r.Event.Words > rowSize, "event_rows has more words than a row"},
		{r.Rows > 0 && h.Length.Size > 0, "give one of rows and header.length"},
		{r.Rows == 0 && h.Length.Size == 0 && (h.Size > 0 && !overUDP || h.Size == 0 && r.Planar), "give rows or header.length, to tell where a packet ends"},
		{r.Rows*rowSize > frames.MaxPacket && r.Rows > 1, "a packet of several rows has at most 8 MiB"},
		{r.GroupRows > 0 && (!r.Planar || r.Rows%r.GroupRows != 0), "group_rows needs `order: planar`, and must divide rows"},
		{r.counts == "groups" && r.GroupRows == 0, "a counter of groups needs group_rows"},
		{h.Channel.Size > 0 && (overUDP || r.Planar), "header.channel is for TCP, and needs no order"},
	} {
		if rule.broken {
			return errors.New(rule.text)
		}
	}
	return nil
}
