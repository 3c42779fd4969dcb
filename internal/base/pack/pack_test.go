package pack

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestKeysSortAsTheirPartsDo(t *testing.T) {
	type parts struct {
		number int64
		texts  []string
		after  int64
	}
	numbers, texts := []int64{math.MinInt64, -1, 0, 1, 256, math.MaxInt64}, []string{"", "\x00", "\x00\x00", "\x00\x01", "\x01", "a", "a\x00", "ab", "\xff"}
	draw := func() (p parts, key Key) {
		p.number, p.after = numbers[rand.IntN(2)+2], numbers[rand.IntN(len(numbers))]
		for range rand.IntN(3) {
			p.texts = append(p.texts, texts[rand.IntN(len(texts))])
		}
		key.Ints(p.number)
		key.Texts(p.texts...)
		key.EndList()
		key.Ints(p.after)
		return p, key
	}
	for range 20_000 {
		a, keyOfA := draw()
		b, keyOfB := draw()
		if want := cmp.Or(cmp.Compare(a.number, b.number), slices.Compare(a.texts, b.texts), cmp.Compare(a.after, b.after)); bytes.Compare(keyOfA, keyOfB) != want {
			t.Fatalf("%#v and %#v are not in the order %d", a, b, want)
		}
	}
}
