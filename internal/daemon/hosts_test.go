package daemon_test

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// pastSettling is longer than a daemon waits for others to answer its first report.
const pastSettling = 1500 * time.Millisecond

func startHost(t *testing.T, broker *daemontest.Broker, service string) *daemontest.Rig {
	return daemontest.StartOn(t, broker, `
services: [`+service+`]
spool: {max_size: 256MiB}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}
`)
}

func coldFiles(r *daemontest.Rig) (count int) {
	testenv.Must(r.T, filepath.WalkDir(r.Folder, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".parquet") {
			count++
		}
		return nil
	}))
	return count
}

func TestFlushReachesATiererThatHasJustStarted(t *testing.T) {
	t.Parallel()
	for name, slow := range map[string]kmsg.Key{"it is slow to speak": kmsg.Produce, "it is slow to be heard": kmsg.Fetch} {
		t.Run(name, func(t *testing.T) {
			broker := daemontest.NewBroker(t)
			ingester := startHost(t, broker, "ingest")
			ingester.Call("POST", "/write", daemontest.Lines("coils", 0, 1))
			ingester.Call("POST", "/v1/flush", "")
			recovered := time.Now().Add(pastSettling)
			broker.ControlKey(slow.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				broker.SleepControl(func() { time.Sleep(time.Until(recovered)) })
				return nil, nil, false
			})
			time.Sleep(pastSettling / 3) // for the fetch that was already waiting to end

			tierer := startHost(t, broker, "tier")
			ingester.Call("POST", "/v1/flush", "")
			if files := coldFiles(tierer); files != 1 {
				t.Errorf("the flush left %d files", files)
			}
		})
	}
}
