package suggest

import (
	"slices"
	"strings"
	"testing"
)

func TestAHintOffersTheNearestNameOrAllOfAFew(t *testing.T) {
	few := []string{"topics", "tls", "retention"}
	for _, c := range []struct {
		name  string
		valid []string
		want  string
	}{
		{"topcs", few, `; did you mean "topics"?`},
		{"TLS", few, `; did you mean "tls"?`},
		{"retenshun", few, `; did you mean "retention"?`},
		{"brokers", few, "; use one of topics, tls, retention"},
		{"brokers", slices.Repeat(few, 6), ""},
		{"brokers", nil, ""},
		{strings.Repeat("a", 300), []string{strings.Repeat("a", 299)}, "; use one of " + strings.Repeat("a", 299)},
	} {
		if got := Hint(c.name, c.valid); got != c.want {
			t.Errorf("%.20s: got %q, want %q", c.name, got, c.want)
		}
	}
}
