package deadletter

import (
	"bytes"
	"slices"
)

// An input up to the first size is short beside a letter's headers. A shared letter ends at the second.
const longestShared, largestSharing = 4 << 10, 128 << 10

// mostSharing bounds the letters of a topic that are open to more inputs.
const mostSharing = 16

// Share is Add for one of a flood of lines or rows. If it is short, it joins the letter of the others that were refused alike.
func (b *Bag) Share(letter *Letter) {
	if letter.Part > 0 || len(letter.Value) > longestShared {
		b.Add(letter)
		return
	}
	defer b.flushIfLarge()
	open := b.shared[letter.Topic]
	at := slices.IndexFunc(open, letter.refusedLike)
	if at < 0 {
		if len(open) == mostSharing {
			b.endSharing()
		}
		first := *letter
		first.Value, first.Shared = bytes.Clone(letter.Value), 1
		b.shared[letter.Topic], b.size = append(b.shared[letter.Topic], &first), b.size+len(first.Value)
		return
	}
	shared := open[at]
	b.size -= len(shared.Value)
	if !bytes.HasSuffix(shared.Value, []byte{'\n'}) {
		shared.Value = append(shared.Value, '\n')
	}
	shared.Value = append(shared.Value, letter.Value...)
	b.size += len(shared.Value)
	if shared.Shared++; shared.Key != letter.Key {
		shared.Key = ""
	}
	if len(shared.Value) >= largestSharing {
		b.shared[letter.Topic] = slices.Delete(open, at, at+1)
		b.close(shared)
	}
}

// refusedLike reports whether a replay would treat two inputs of a topic in the same way.
func (l *Letter) refusedLike(other *Letter) bool {
	return l.Reason == other.Reason && l.Origin == other.Origin && slices.Equal(l.Stored, other.Stored)
}

func (b *Bag) endSharing() {
	for _, open := range b.shared {
		for _, letter := range open {
			b.close(letter)
		}
	}
	clear(b.shared)
}

func (b *Bag) close(shared *Letter) {
	b.size -= len(shared.Value)
	b.queue(shared)
}
