package main

import (
	"os"
	"runtime"
	"strconv"

	"github.com/twmb/franz-go/pkg/kfake"
	"golang.org/x/sys/unix"
)

// pin confines this process, and those that it starts from now on, to a set of cores.
func pin(cores *unix.CPUSet) {
	for _, thread := range must(os.ReadDir("/proc/self/task")) {
		_ = unix.SchedSetaffinity(must(strconv.Atoi(thread.Name())), cores) // it may have ended
	}
	runtime.GOMAXPROCS(cores.Count())
}

// compareCores puts the sender and a broker that keeps its log in memory on the same cores as the daemon.
// Those two take about a third of the CPU time, so the daemon's stages are also measured without them.
func compareCores() []row {
	var allowed, used unix.CPUSet
	check(unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		return nil
	}
	defer pin(&allowed)
	var frames, stages []float64
	for core := 0; used.Count() < 2; core++ {
		if !allowed.IsSet(core) {
			continue
		}
		used.Set(core)
		pin(&used)
		frames = append(frames, rateOnOwnBroker(func(d *daemon) cost { return d.deliverFrames(frameSamples) }))
		stages = append(stages, rateOfStages())
	}
	return []row{
		{"frames on two cores", frames[1], "on one", frames[0], perSecond, 1.6, 0},
		{"the stages alone on two cores", stages[1], "on one", stages[0], perSecond, 1.6, 0},
	}
}

func rateOnOwnBroker(deliver func(*daemon) cost) float64 {
	broker := must(kfake.NewCluster(kfake.NumBrokers(1)))
	defer broker.Close()
	d := start(setup{broker: broker.ListenAddrs()[0]})
	defer d.stop()
	sent := deliver(d)
	return millions(sent.samples, sent.clock)
}
