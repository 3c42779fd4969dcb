package daemon_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestASlowTopicCanLeaveItsSamplesInKafkaAtAShotsEnd(t *testing.T) {
	t.Parallel()
	r := daemontest.Start(t, `
cold: {shot_settling: 10ms}
topics:
  m.d.fast: {class: measurement, key: k, partitions: 1, fields: {value: {type: int64}}}
  m.d.slow: {class: measurement, key: k, partitions: 1, tier_at_shot_end: false, fields: {value: {type: int64}}}
`)
	files := func(topic string) int {
		found, err := filepath.Glob(r.Path("data/cold/" + topic + "/p0/*.parquet"))
		testenv.Must(t, err)
		return len(found)
	}
	for shot := range 3 {
		r.Write(daemontest.Lines("m.d.slow", shot, shot+1) + daemontest.Lines("m.d.fast", shot, shot+1))
		r.Call(http.MethodPut, fmt.Sprint("/v1/shots/m/", shot), `{"start": "now", "end": "now"}`)
		r.Eventually("the shot is tiered", func() bool { return files("m.d.fast") > shot })
	}
	if r.ExpectValues("m.d.slow", 0, 3); files("m.d.slow") != 0 {
		t.Errorf("three shots left %d files of the slow topic", files("m.d.slow"))
	}
	if r.Flush(); files("m.d.slow") != 1 {
		t.Errorf("a flush left %d files", files("m.d.slow"))
	}
}
