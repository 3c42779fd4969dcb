package epicsfeed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/wire/ca"
)

const topics = `
batch: {linger: 1ms}
topics:
  m.d.gauge: {class: measurement, key: k, labels: [severity], fields: {value: {type: float64}}}
  m.d.wave: {class: measurement, key: k, fields: {value: {type: float64, shape: [-1]}}}
  m.d.valve: {class: state, key: k, fields: {position: {type: string}, note: {type: string}, force: {type: float64, unit: N}}}
  m.d.adc: {class: measurement, key: k, counts: {type: int16, unit: V}}
feeds:
  f: {type: epics, addresses: [%q], pvs: [%s]}
  adc: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.adc, sample: int16le, rate: 1, channels: [{key: volts, slope: 0.25}, {key: raw, slope: 0.25}]}
`

func awaitSamples(t *testing.T, intake *ingest.Intake, count int) ingesttest.Contents {
	t.Helper()
	ingesttest.Eventually(t, "the samples are stored", func() bool { return len(ingesttest.Read(t, intake.Spool).Samples) >= count })
	return ingesttest.Read(t, intake.Spool)
}

func TestEachKindOfPVIsStoredAsItsField(t *testing.T) {
	t.Parallel()
	ioc := ingesttest.NewIOC(t,
		&ingesttest.PV{Name: "gauge", Type: ca.Double, Unit: "mbar"}, &ingesttest.PV{Name: "wave", Type: ca.Double},
		&ingesttest.PV{Name: "position", Type: ca.Enum, Choices: []string{"Shut", "Open"}}, &ingesttest.PV{Name: "note", Type: ca.String},
		&ingesttest.PV{Name: "force", Type: ca.Double, Unit: "kN"})
	c := ingesttest.Config(t, fmt.Sprintf(topics, ioc.Address, `{pv: gauge, topic: m.d.gauge}, {pv: wave, topic: m.d.wave},
    {pv: position, topic: m.d.valve, key: V1, field: position}, {pv: note, topic: m.d.valve, key: V1, field: note},
    {pv: force, topic: m.d.valve, key: V1, field: force}, {pv: absent, topic: m.d.gauge}`))
	intake := ingesttest.Live(t, c)
	feed := ingesttest.Run(t, c, intake)
	alarmed := ingesttest.Doubles(10, 1.5)
	alarmed.Severity = 2
	ioc.Post(t, "gauge", alarmed)
	ioc.Post(t, "position", ingesttest.Update{Count: 1, Data: []byte{0, 1}})
	ioc.Post(t, "note", ingesttest.Update{Count: 1, Data: ca.Text("20 \xb0C")})
	ioc.Post(t, "force", ingesttest.Doubles(10, 3.5))
	ioc.Post(t, "wave", ingesttest.Doubles(11, 0.5, 1.5))

	found := awaitSamples(t, intake, 5)
	ingesttest.Equal(t, found.Samples, "gauge MAJOR 1.5 mbar", `V1 "Open"`, `V1 "20 °C"`, "V1 3.5", "wave [0.5,1.5]")
	ingesttest.Equal(t, []string{block.FormatTime(found.Times[0])[:19]}, "1990-01-01T00:00:10")
	if untimed := metrics.By(intake.Metrics.Untimed, "feed")["f"]; untimed != 2 {
		t.Errorf("%v updates had no time", untimed)
	}
	ingesttest.Eventually(t, "the wrong unit is a problem", func() bool { return strings.Contains(feed.Health.Problem("feed f"), `force is in "kN"`) })
	items := feed.Feed.(ingest.Itemized).Items()
	if gauge, absent := items[0], items[5]; !gauge.Connected || gauge.Severity != "MAJOR" || gauge.Age == nil || absent.Connected || absent.Age != nil {
		t.Errorf("the PVs are %+v", items)
	}
}

func TestAPVInVoltsIsNotTakenAsCounts(t *testing.T) {
	t.Parallel()
	ioc := ingesttest.NewIOC(t, &ingesttest.PV{Name: "volts", Type: ca.Double, Unit: "V"}, &ingesttest.PV{Name: "raw", Type: ca.Double})
	c := ingesttest.Config(t, fmt.Sprintf(topics, ioc.Address, `{pv: volts, topic: m.d.adc}, {pv: raw, topic: m.d.adc}`))
	intake := ingesttest.Live(t, c)
	ingesttest.Run(t, c, intake)
	ioc.Post(t, "volts", ingesttest.Doubles(1, 1.5))
	ioc.Post(t, "volts", ingesttest.Doubles(2, 2))
	ioc.Post(t, "raw", ingesttest.Doubles(3, 2))
	found := awaitSamples(t, intake, 2)
	ingesttest.Equal(t, found.Samples, "volts 2 V", "raw 0.5 V")
	if len(found.Letters) != 1 || !strings.Contains(found.Letters[0], `"slope":1.0,"unit":"V","counts":1.5`) {
		t.Errorf("the letters are %q", found.Letters)
	}
}

func TestThePresentValueIsStoredOnceAcrossReconnectionsAndRestarts(t *testing.T) {
	t.Parallel()
	ioc := ingesttest.NewIOC(t, &ingesttest.PV{Name: "wave", Type: ca.Double})
	c := ingesttest.Config(t, fmt.Sprintf(topics, ioc.Address, `{pv: wave, topic: m.d.wave}`))
	intake := ingesttest.Live(t, c)
	feed := ingesttest.Run(t, c, intake)
	ioc.Post(t, "wave", ingesttest.Doubles(1, 1.5))
	awaitSamples(t, intake, 1)
	ioc.HangUp()
	ioc.Post(t, "wave", ingesttest.Doubles(2, 2.5))
	awaitSamples(t, intake, 2)

	feed.Stop()
	ioc.HangUp()
	ingesttest.Run(t, c, intake)
	ioc.Post(t, "wave", ingesttest.Doubles(3, 3.5))
	ingesttest.Equal(t, awaitSamples(t, intake, 3).Samples, "wave [1.5]", "wave [2.5]", "wave [3.5]")
}

func TestAUnitThatCannotBeReadWholeHoldsNothingBackForLong(t *testing.T) {
	t.Parallel()
	ioc := ingesttest.NewIOC(t, &ingesttest.PV{Name: "leak", Type: ca.Double, Unit: "mbar*l/"})
	c := ingesttest.Config(t, fmt.Sprintf(topics, ioc.Address, `{pv: leak, topic: m.d.gauge}`))
	intake := ingesttest.Live(t, c)
	feed := ingesttest.Run(t, c, intake)
	ioc.Post(t, "leak", ingesttest.Doubles(1, 1.5))
	awaitSamples(t, intake, 1)
	ingesttest.Eventually(t, "the doubt is reported", func() bool { return strings.Contains(feed.Feed.(ingest.Itemized).Items()[0].Problem, "may be cut") })
}
