package deadletter

import (
	"bytes"
	"slices"
)

// An input up to the first size is short beside a letter's headers. A shared letter ends at the second.
const longestShared, largestSharing = 4 << 10, 128 << 10

// mostSharing bounds the letters that are open to more inputs.
const mostSharing = 16

// Share is Add for one of a flood of lines or rows. If it is short, it joins the letter of the others that were refused alike.
func (b *Bag) Share(letter *Letter) {
	if letter.Part > 0 || len(letter.Value) > longestShared {
		b.Add(letter)
		return
	}
	at := slices.IndexFunc(b.shared, letter.refusedLike)
	if at < 0 {
		if len(b.shared) == mostSharing {
			b.endSharing()
		}
		first := *letter
		first.Value, first.Shared = bytes.Clone(letter.Value), 1
		b.shared = append(b.shared, &first)
		return
	}
	shared := b.shared[at]
	if !bytes.HasSuffix(shared.Value, []byte{'\n'}) {
		shared.Value = append(shared.Value, '\n')
	}
	shared.Value = append(shared.Value, letter.Value...)
	if shared.Shared++; shared.Key != letter.Key {
		shared.Key = ""
	}
	if len(shared.Value) >= largestSharing {
		b.shared = slices.Delete(b.shared, at, at+1)
		b.Add(shared)
	}
}

// refusedLike reports whether a replay would treat two inputs in the same way.
func (l *Letter) refusedLike(other *Letter) bool {
	return l.Reason == other.Reason && l.Topic == other.Topic && l.Origin == other.Origin && slices.Equal(l.Stored, other.Stored)
}

func (b *Bag) endSharing() {
	for _, letter := range b.shared {
		b.Add(letter)
	}
	b.shared = nil
}
