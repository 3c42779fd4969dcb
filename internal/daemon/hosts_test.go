package daemon

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// pastSettling is longer than a daemon waits for others to answer its first report.
const pastSettling = 1500 * time.Millisecond

func startHost(t *testing.T, broker *kfake.Cluster, service string) *rig {
	return startRig(t, broker, `
services: [`+service+`]
http: {listen: "127.0.0.1:0"}
kafka: {brokers: [%s]}
spool: {max_size: 256MiB}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}
`)
}

func (r *rig) coldFiles() (count int) {
	testenv.Must(r.t, filepath.WalkDir(r.startup.DataDir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".parquet") {
			count++
		}
		return nil
	}))
	return count
}

func TestFlushReachesATiererThatHasJustStarted(t *testing.T) {
	for name, slow := range map[string]kmsg.Key{"it is slow to speak": kmsg.Produce, "it is slow to be heard": kmsg.Fetch} {
		t.Run(name, func(t *testing.T) {
			broker := newBroker(t)
			ingester := startHost(t, broker, "ingest")
			ingester.call("POST", "/write", lines("coils", 0, 1))
			ingester.call("POST", "/v1/flush", "")
			recovered := time.Now().Add(pastSettling)
			broker.ControlKey(slow.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				broker.SleepControl(func() { time.Sleep(time.Until(recovered)) })
				return nil, nil, false
			})
			time.Sleep(pastSettling / 3) // for the fetch that was already waiting to end

			tierer := startHost(t, broker, "tier")
			ingester.call("POST", "/v1/flush", "")
			if files := tierer.coldFiles(); files != 1 {
				t.Errorf("the flush left %d files", files)
			}
		})
	}
}
