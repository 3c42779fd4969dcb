package opcuafeed_test

import (
	"fmt"
	"testing"

	"github.com/gopcua/opcua/ua"

	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
)

func TestWhatTheServerStillHasIsAskedForAgain(t *testing.T) {
	t.Parallel()
	const overflow = 0x480
	server := ingesttest.NewOPCUAServer(t)
	c := ingesttest.Config(t, fmt.Sprintf("topics: {m.d.a: {class: measurement, key: k, linger: 1ms, fields: {v: {type: int16}}}}\n"+
		"feeds: {f: {type: opcua, url: %q, topic: m.d.a, nodes: [{node: i=1, key: x}]}}", server.URL))
	intake := ingesttest.Live(t, c)
	for value, fate := range []ingesttest.Fate{ingesttest.Delivered, ingesttest.Dropped, ingesttest.Dropped, ingesttest.Delivered, ingesttest.Forgotten} {
		server.Post(int32(value), ua.StatusOK, fate)
	}
	server.Post(int32(5), ua.StatusBadSensorFailure, ingesttest.Delivered)
	server.Post(int32(6), ua.StatusUncertainLastUsableValue, ingesttest.Delivered)
	server.Post(int32(7), overflow, ingesttest.Delivered)
	feed := ingesttest.Run(t, c, intake)
	ingesttest.Eventually(t, "the last value is stored", func() bool { return len(ingesttest.Read(t, intake.Spool).Samples) == 5 })
	feed.Stop()
	stored := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, stored.Samples, "x 0", "x 1", "x 2", "x 3", "x 7")
	lost, status := metrics.By(intake.Metrics.Lost, "reason"), feed.Feed.(ingest.Itemized).Items()[0]
	if len(stored.Letters) != 2 || lost[ingest.Unrecovered] != 1 || lost[ingest.ServerOverflow] != 1 || status.Missed == "" {
		t.Errorf("the letters are %q, the losses %v, and the status %+v", stored.Letters, lost, status)
	}
}
