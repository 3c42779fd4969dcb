package bench

import (
	"fmt"
	"strings"
	"syscall"
	"time"
)

// Config returns a machine's topics counts, floats, volts and state, and the feeds frames, floats and lines.
func Config(machine string, channels int) string {
	var scaled, plain []string
	for channel := range channels {
		scaled = append(scaled, fmt.Sprintf("{key: M%d, slope: %v}", channel, VoltsPerCount))
		plain = append(plain, fmt.Sprintf("{key: M%d}", channel))
	}
	return fmt.Sprintf(`
topics:
  %[1]s.bench.counts: {class: measurement, key: coil_id, counts: {type: int16, unit: V}}
  %[1]s.bench.floats: {class: measurement, key: coil_id, fields: {value: {type: float32}}}
  %[1]s.bench.volts: {class: measurement, key: coil_id, aliases: [volts], fields: {value: {type: float64, unit: V}}}
  %[1]s.bench.state: {class: state, key: cell_id, aliases: [state], fields: {value: {type: float64, unit: T}}}
feeds:
  frames: {type: frames, listen: "tcp://127.0.0.1:0", topic: %[1]s.bench.counts, sample: int16le, rate: 1000000, max_skew: 0s, channels: [%[2]s]}
  floats: {type: frames, listen: "tcp://127.0.0.1:0", topic: %[1]s.bench.floats, sample: float32le, rate: 1000000, max_skew: 0s, channels: [%[3]s]}
  lines: {type: line_protocol, listen: "tcp://127.0.0.1:0"}
`, machine, strings.Join(scaled, ", "), strings.Join(plain, ", "))
}

// CPU returns the CPU time so far of syscall.RUSAGE_SELF or syscall.RUSAGE_THREAD.
func CPU(of int) time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(of, &usage) // it fails only for a wrong first argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
