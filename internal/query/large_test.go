package query_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

const leastMemory = "limits: {memory: 128MiB}\n"

// Each flush leaves a run that overlaps all the others, and together they are more than a read may hold.
func TestRunsThatAllOverlapComeInTimeOrder(t *testing.T) {
	t.Parallel()
	const runs, rows = 12, 60_000
	r := daemontest.Start(t, leastMemory+daemontest.Config)
	for run := range runs {
		var lines []byte
		for at := run; at < runs*rows; at += runs {
			lines = fmt.Appendf(lines, "coils,k=a value=%d %[1]d\n", at)
		}
		if r.Write(string(lines)); run < runs-2 {
			r.Flush()
		}
	}
	r.ExpectValues("coils", 0, runs*rows)
}

func TestManyKeysComeInTheirOrderAndEachIsFound(t *testing.T) {
	t.Parallel()
	const keys = 5000
	r := daemontest.Start(t, leastMemory+daemontest.Config)
	var lines []byte
	for _, n := range rand.New(rand.NewPCG(1, 2)).Perm(keys) {
		lines = fmt.Appendf(lines, "coils,k=k%04d value=%[1]d 1\n", n)
	}
	r.Write(string(lines))
	check := func() {
		r.ExpectValues("coils", 0, keys)
		r.ExpectValues("coils?key=k12*", 1200, 1300)
		for n := 0; n < keys; n += 511 {
			r.ExpectValues(fmt.Sprintf("coils?key=k%04d", n), n, n+1)
		}
	}
	check()
	r.Flush()
	check()
	r.Restart()
	check()
}
