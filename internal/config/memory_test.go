package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestFeedsThatDoNotFitAreRefusedWithTheLimitThatTheyNeed(t *testing.T) {
	var channels []string
	for n := range 128 {
		channels = append(channels, fmt.Sprintf("{key: c%d}", n))
	}
	var text strings.Builder
	text.WriteString("topics: {m.d.counts: {class: measurement, key: k, labels: [adc], counts: {type: int16}}}\nfeeds:\n")
	for n := range 70 {
		own := strings.ReplaceAll(strings.Join(channels, ", "), "key: c", fmt.Sprintf("key: a%dc", n))
		fmt.Fprintf(&text, "  a%d: {type: frames, listen: 'tcp://127.0.0.1:%d', topic: m.d.counts, sample: int16le, rate: 1e6, channels: [%s]}\n", n, 5000+n, own)
	}
	_, err := Parse("c.yaml", []byte(text.String()))
	named := regexp.MustCompile(`at least (\d+)MiB`).FindStringSubmatch(fmt.Sprint(err))
	if named == nil {
		t.Fatalf("got %v", err)
	}
	needed, _ := strconv.Atoi(named[1])
	for limit, fits := range map[int]bool{needed: true, needed - 1: false} {
		if _, err := Parse("c.yaml", fmt.Appendf(nil, "limits: {memory: %dMiB}\n%s", limit, text.String())); (err == nil) != fits {
			t.Errorf("with %dMiB, where %d were asked for: %v", limit, needed, err)
		}
	}
}
