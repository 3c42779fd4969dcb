package zstdframe

import "bytes"

// Pages compresses pages of delta-packed counts, each as a frame of its own. Choosing a code takes longer than
// using it on one page, so a few neighbours share theirs.
type Pages struct {
	coder   huffman
	learned bool
}

// PagesTogether is about how many bytes of pages should share a code.
const PagesTogether = blockSize

// Learn takes the bytes of the pages that are to be appended next.
func (p *Pages) Learn(pages []byte) {
	if p.learned = len(pages) <= largestBlock; p.learned {
		p.coder.learn(pages)
	}
}

// Append appends one of those pages. Only that of a quiet or a regular signal has repeats to search for.
func (p *Pages) Append(dst, page []byte) []byte {
	const short = 2 << 10
	switch {
	case len(page) < short || HasRepeats(page):
		return searching().EncodeAll(page, dst)
	case p.learned:
		return appendBlock(appendFrameHeader(dst, len(page)), page, &p.coder, true)
	}
	return appendLiterals(dst, page)
}

// HasRepeats reports whether a few stretches of a page of 2 KiB or more all come again soon after.
func HasRepeats(page []byte) bool {
	const probes, probeSize, reach = 3, 8, 4 << 10
	for probe := 1; probe <= probes; probe++ {
		rest := page[probe*len(page)/(2*probes+2):]
		if !bytes.Contains(rest[probeSize:min(len(rest), reach)], rest[:probeSize]) {
			return false
		}
	}
	return true
}
