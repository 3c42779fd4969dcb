// Command compare measures the built binary beside its baselines in one run, and prints how the targets stand.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"text/tabwriter"

	"github.com/ingestd/ingestd/bench"
)

var (
	program  = flag.String("binary", "bin/ingestd", "the ingestd to measure")
	apache   = flag.String("apache", "", "the address of an Apache Kafka, for one more row of frames")
	released = flag.String("released", "", "a binary of the first release, for the rows that compare with it")
	peer     = flag.String("peer", ".cache/bin/victoria-metrics", "VictoriaMetrics")
	servers  = flag.String("servers", ".cache/servers", "where mosquitto and EPICS are installed")
	python   = flag.String("python", ".cache/venv/bin/python", "a Python with DuckDB and pyarrow")
	only     = flag.String("only", "", "run only the comparisons that match this expression")
	repeats  = flag.Int("repeats", 0, "how often each comparison runs, in place of its own number")
)

var ctx = context.Background()

// row is one target, as one run of a comparison found it.
type row struct {
	work            string
	ours            float64
	baseline        string
	theirs          float64
	unit            string
	atLeast, atMost float64
}

func (r row) ratio() float64 { return r.ours / r.theirs }

func (r row) holds() bool { return r.ratio() >= r.atLeast && (r.atMost == 0 || r.ratio() <= r.atMost) }

func (r row) target() string {
	if r.atMost > 0 {
		return fmt.Sprintf("at most %g", r.atMost)
	} else if r.atLeast == 0 {
		return "none"
	}
	return fmt.Sprintf("at least %g", r.atLeast)
}

// A comparison measures its baselines right beside ingestd, because a machine's speed drifts.
type comparison struct {
	name string
	run  func() []row
	// runs is how often it runs. The run with the median ratio is shown.
	runs int
}

// A row runs often if its ratio is near its target, and once if it has none, is a size, or takes medians of its own.
const once, thrice, often = 1, 3, 7

func comparisons() []comparison {
	all := []comparison{{"frames", shape{bench.GOLEM, channels, "", true}.compare, often}}
	if *apache != "" {
		all = append(all, comparison{"apache", shape{bench.GOLEM, channels, *apache, true}.compare, often})
	}
	for _, other := range []shape{{bench.GOLEM, 4, "", false}, {bench.GOLEM, 192, "", false}, {bench.MAST, channels, "", false}, {bench.GlobusM2, channels, "", false}} {
		all = append(all, comparison{fmt.Sprint("shape: ", other), other.compare, once})
	}
	return append(all,
		comparison{"shot", compareShot, thrice},
		comparison{"pulse", comparePulse, thrice},
		comparison{"camera", compareCamera, thrice},
		comparison{"lines", compareLines, thrice},
		comparison{"series", compareSlowSeries, once},
		comparison{"latency", compareLatency, thrice},
		comparison{"layouts", compareLayouts, often},
		comparison{"udp", compareUDP, often},
		comparison{"paced", comparePaced, once},
		comparison{"epics", compareEPICS, once},
		comparison{"pva", comparePVAccess, thrice},
		comparison{"opcua", compareOPCUA, once},
		comparison{"mqtt", compareMQTT, once},
		comparison{"arrow", compareArrow, often},
		comparison{"csv", compareCSV, thrice},
		comparison{"page", comparePage, once},
		comparison{"send", compareSend, once},
		comparison{"archive", compareArchives, once},
		comparison{"many shots", compareManyShots, once},
		comparison{"corrections", compareCorrections, once},
		comparison{"catalogue", compareCatalogue, once},
		comparison{"large result", compareLargeResult, once},
	)
}

func main() {
	flag.Parse()
	var rows []row
	for _, each := range comparisons() {
		if regexp.MustCompile(*only).MatchString(each.name) {
			rows = append(rows, medians(each)...)
		}
	}
	rows = append(rows, row{work: "memory, the most in any other row", ours: peakMiB, baseline: "the limit", theirs: 256, unit: "MiB resident", atMost: 1})

	fmt.Println()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WORK\tINGESTD\tBASELINE\t\tUNIT\tRATIO\tTARGET\tHOLDS")
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%.3g\t%.3g\t%s\t%s\t%.3g\t%s\t%s\n",
			r.work, r.ours, r.theirs, r.baseline, r.unit, r.ratio(), r.target(), map[bool]string{true: "yes", false: "NO"}[r.holds()])
	}
	check(table.Flush())
	if slices.ContainsFunc(rows, func(r row) bool { return !r.holds() }) {
		os.Exit(1)
	}
}

func medians(c comparison) (rows []row) {
	var runs [][]row
	for repeat := range cmp.Or(*repeats, c.runs) {
		fmt.Printf("%s, run %d:\n", c.name, repeat+1)
		runs = append(runs, c.run())
		for _, r := range runs[repeat] {
			fmt.Printf("  %s: %.3g against %.3g (%s)\n", r.work, r.ours, r.theirs, r.baseline)
		}
	}
	for i := range runs[0] {
		slices.SortFunc(runs, func(a, b []row) int { return cmp.Compare(a[i].ratio(), b[i].ratio()) })
		rows = append(rows, runs[len(runs)/2][i])
	}
	return rows
}

// check panics, so that deferred calls stop the processes that were started.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
