package delta

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func checkBothPaths[T Integer](t *testing.T) {
	defer func() { hasAVX2 = true }()
	for i, values := range signals[T](rand.New(rand.NewPCG(5, 6))) {
		var packed [2][]byte
		for path, vectors := range []bool{true, false} {
			hasAVX2 = vectors
			packed[path] = Append(nil, values)
			unpacked := make([]T, len(values))
			testenv.Must(t, Unpack(unpacked, packed[path]))
			if least, greatest := Extremes(values); !slices.Equal(unpacked, values) || least != slices.Min(values) || greatest != slices.Max(values) {
				t.Fatalf("signal %d comes back otherwise; vectors are %t", i, vectors)
			}
		}
		if !bytes.Equal(packed[0], packed[1]) {
			t.Fatalf("the two paths pack signal %d differently", i)
		}
	}
}

func TestTheVectorPathEqualsThePortableOne(t *testing.T) {
	if !hasAVX2 {
		t.Skip("this processor has no AVX2")
	}
	t.Run("int16", checkBothPaths[int16])
	t.Run("uint16", checkBothPaths[uint16])
	t.Run("int32", checkBothPaths[int32])
	t.Run("uint32", checkBothPaths[uint32])
}
