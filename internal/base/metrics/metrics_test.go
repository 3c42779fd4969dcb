package metrics

import (
	"maps"
	"reflect"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestEveryInstrumentIsMade(t *testing.T) {
	for field, value := range reflect.ValueOf(*New()).Fields() {
		if value.IsZero() {
			t.Errorf("%s is nil, so the first use of it would stop the daemon", field.Name)
		}
	}
}

func TestByAddsUpOverTheOtherLabels(t *testing.T) {
	m := New()
	m.Lost.WithLabelValues("adc", "gap").Add(2)
	m.Lost.WithLabelValues("adc", "full").Add(3)
	m.Lost.WithLabelValues("udp", "gap").Add(7)
	m.FeedSilent.WithLabelValues("adc").Set(Flag(true))
	m.FeedSilent.WithLabelValues("udp").Set(Flag(false))
	if got := By(m.Lost, "feed"); !maps.Equal(got, map[string]float64{"adc": 5, "udp": 7}) {
		t.Errorf("the losses are %v", got)
	}
	if got := By(m.FeedSilent, "feed"); !maps.Equal(got, map[string]float64{"adc": 1, "udp": 0}) {
		t.Errorf("the silences are %v", got)
	}
}

func TestAGaugeIsComputedAtEachScrape(t *testing.T) {
	m, size := New(), 1.0
	m.Gauge("test_bytes", "A size.", func() float64 { return size })
	size = 2
	families, err := m.Registry.Gather()
	testenv.Must(t, err)
	for _, family := range families {
		if family.GetName() == "ingestd_test_bytes" && family.GetMetric()[0].GetGauge().GetValue() == 2 {
			return
		}
	}
	t.Error("the scrape has no ingestd_test_bytes of 2")
}
