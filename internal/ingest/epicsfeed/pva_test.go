package epicsfeed_test

import (
	"fmt"
	"testing"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
)

func TestAnOverrunIsCountedAsALoss(t *testing.T) {
	server := ingesttest.NewPVAServer(t)
	settings := ingesttest.Config(t, fmt.Sprintf("topics: {m.d.a: {class: measurement, key: k, linger: 1ms, fields: {v: {type: int16}}}}\n"+
		"feeds: {f: {type: epics, protocol: pva, addresses: [%q], topic: m.d.a, pvs: [x]}}", server.Address))
	intake := ingesttest.Live(t, settings)
	ingesttest.Run(t, settings, intake)
	for value, overrun := range []bool{true, false, true, false} { // nothing can have been dropped before the first
		server.Post(t, float64(value), overrun)
	}
	ingesttest.Eventually(t, "all are stored", func() bool { return len(ingesttest.Read(t, intake.Spool).Samples) == 4 })
	if lost := metrics.By(intake.Metrics.Lost, "reason"); len(lost) != 1 || lost[ingest.ServerOverflow] != 1 {
		t.Errorf("the losses are %v", lost)
	}
}
