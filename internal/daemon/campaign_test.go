package daemon_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
	"github.com/ingestd/ingestd/internal/shot"
)

const campaignConfig = `
spool: {max_size: 256MiB, grace: 1s}
batch: {linger: 2ms}
cold: {shot_settling: 0s}
topics:
  m.d.coils: {class: measurement, key: k, aliases: [coils], partitions: 1, fields: {value: {type: int64}}}
  m.d.counts: {class: measurement, key: k, partitions: 1, counts: {type: int16}}
feeds:
  adc: {type: frames, listen: "tcp://127.0.0.1:0", topic: m.d.counts, sample: int16le, %s}
`

// campaign is a machine m with a digitizer adc, on which a test runs shots.
type campaign struct {
	*daemontest.Rig
	// noted has the times that a script has noted, by name.
	noted map[string]int64
	// lastTrigger and lastUpload are when a trigger was last noted, and when an upload last ended.
	lastTrigger, lastUpload time.Time
}

func startCampaign(t *testing.T, digitizer string) *campaign {
	t.Parallel()
	return &campaign{Rig: daemontest.Start(t, fmt.Sprintf(campaignConfig, digitizer)), noted: map[string]int64{}}
}

// upload sends bytes on a connection of their own, and returns once the daemon has taken them all.
func (c *campaign) upload(data []byte) {
	c.T.Helper()
	conn := c.Dial("adc").(*net.TCPConn)
	_, err := conn.Write(data)
	testenv.Must(c.T, err)
	testenv.Must(c.T, conn.CloseWrite())
	_, err = io.Copy(io.Discard, conn)
	testenv.Must(c.T, err)
	c.lastUpload = time.Now()
}

func sameCounts(value, count int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint16(nil, uint16(value)), count)
}

// succeed runs a verb that must not fail, and returns what it printed.
func (c *campaign) succeed(args ...string) string {
	c.T.Helper()
	outcome := c.Command(args...)
	if outcome.Code != 0 {
		c.T.Fatalf("%q: exit %d: %s", args, outcome.Code, outcome.Stderr)
	}
	return outcome.Stdout
}

// refuse runs a verb that must fail with some text, and print nothing else.
func (c *campaign) refuse(text string, args ...string) {
	c.T.Helper()
	if outcome := c.Command(args...); outcome.Code != 1 || outcome.Stdout != "" || !strings.Contains(outcome.Stderr, text) {
		c.T.Errorf("%q: got exit %d, %.200q and %q, want a failure with %q", args, outcome.Code, outcome.Stdout, outcome.Stderr, text)
	}
}

// note gives the present time a name, unless the name has a time already, and returns that time.
func (c *campaign) note(name string) string {
	if c.noted[name] == 0 && strings.HasPrefix(name, "trigger") {
		// A burst that is nearer to the next trigger than to the last, and within a second of it, may be that shot's.
		// A busy machine must not bring that about.
		if !c.lastTrigger.IsZero() {
			time.Sleep(time.Until(c.lastUpload.Add(min(c.lastUpload.Sub(c.lastTrigger), shot.ClockTolerance))))
		}
		c.lastTrigger = time.Now()
	}
	if c.noted[name] == 0 {
		c.noted[name] = time.Now().UnixNano()
	}
	return block.FormatTime(c.noted[name])
}

// burstRows is the length of the bursts of a script.
const burstRows = 100

// play runs a script, whose steps are parted by semicolons:
//
//	note trigger2      notes the time, which is that of this moment of shot 2 whenever it is announced
//	trigger 2          announces one moment, which is now unless it was noted
//	announce 2         announces all three moments in one request
//	amend 2 NAME       moves the trigger to a noted time
//	burst 2            sends a burst whose rows all hold 2
//	flush, restart     do that to the daemon
func (c *campaign) play(script string) {
	c.T.Helper()
	for step := range strings.SplitSeq(script, ";") {
		switch words := strings.Fields(step); words[0] {
		case "note":
			for _, name := range words[1:] {
				c.note(name)
			}
		case "start", "trigger", "end":
			c.succeed("shot", words[0], "m", words[1], "--at", c.note(words[0]+words[1]))
		case "announce":
			id := words[1]
			c.Call("PUT", "/v1/shots/m/"+id, fmt.Sprintf(`{"start": %q, "trigger": %q, "end": %q}`, c.note("start"+id), c.note("trigger"+id), c.note("end"+id)))
		case "amend":
			c.succeed("shot", "trigger", "m", words[1], "--at", c.note(words[2]))
			c.noted["trigger"+words[1]] = c.noted[words[2]]
		case "burst":
			value, err := strconv.Atoi(words[1])
			testenv.Must(c.T, err)
			c.upload(sameCounts(value, burstRows))
		case "flush":
			c.Flush()
		case "restart":
			c.Restart()
		default:
			c.T.Fatalf("no such step: %s", step)
		}
	}
}

// everywhere makes a check at once, after a restart and after a flush. Last, it gives the check the flags that read the archive alone.
func (c *campaign) everywhere(check func(archive ...string)) {
	c.T.Helper()
	for _, next := range []struct {
		where string
		get   func()
	}{{"at once", func() {}}, {"after a restart", c.Restart}, {"after a flush", c.Flush}} {
		next.get()
		check()
		if c.T.Failed() {
			c.T.Fatal("that was", next.where)
		}
	}
	check("--archive", c.Path("data/cold"))
}
