package topology

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestMatchingAgreesWithARegularExpression(t *testing.T) {
	testenv.Seeds(t, 50, func(t *testing.T, random *rand.Rand) {
		dotted := func(words ...string) string {
			segments := make([]string, 1+random.IntN(4))
			for i := range segments {
				segments[i] = words[random.IntN(len(words))]
			}
			return strings.Join(segments, ".")
		}
		for range 200 {
			pattern, name := dotted("a", "ab", "*", "*")+[]string{"", ".>"}[random.IntN(2)], dotted("a", "ab", "A")
			reference := strings.NewReplacer(".", `\.`, "*", "[^.]+", ">", ".+").Replace(pattern)
			if want := regexp.MustCompile("^" + reference + "$").MatchString(name); Pattern(pattern).Matches(name) != want {
				t.Fatalf("%s against %s should be %t", pattern, name, want)
			}
		}
	})
}

func TestAPatternMustMatchSomething(t *testing.T) {
	topics := New()
	testenv.Must(t, topics.Add(Event.Defaults("de.civitascore.idm.user.created")))
	for pattern, want := range map[string]string{
		"de.civitascore.*":   `did you mean "de.civitascore.>"`,
		"de.civitascore.idm": `did you mean "de.civitascore.idm.>"`,
		"de.>.created":       "> may only be the last segment",
		"nothing.at.all.*":   `as in "de.>"`,
	} {
		if _, err := topics.Pattern(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}
