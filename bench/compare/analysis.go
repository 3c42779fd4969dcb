package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// compareManyShots asks for the maximum of one channel in each of 1,000 shots, whose runs are long enough for pages or are not.
func compareManyShots() (rows []row) {
	const shots = 1000
	for _, length := range []int{40_000, 4000} {
		a := newArchive(shots, func(int) int { return length })
		var maxima, all, duckDB float64
		a.ask("maxima", shots-1, &maxima, &all, &duckDB)
		a.stop()
		rows = append(rows,
			row{fmt.Sprintf("a channel's maximum in 1,000 shots of %d rows", length), maxima, "DuckDB", duckDB, "ms", 0, 1},
			row{"the same with its mean and RMS", all, "DuckDB's maximum alone", duckDB, "ms", 0, 1})
	}
	return rows
}

// medianTimes gets some routes in turns, and returns the median milliseconds of each.
func medianTimes(times int, gets ...func()) (medians []float64) {
	took := make([][]float64, len(gets))
	for range times {
		for i, get := range gets {
			began := time.Now()
			get()
			took[i] = append(took[i], time.Since(began).Seconds()*1000)
		}
	}
	for _, each := range took {
		slices.Sort(each)
		medians = append(medians, each[len(each)/2])
	}
	return medians
}

// compareCorrections reads a channel of a shot from two archives. One has 1,000 corrections of every kind, to other shots and channels.
func compareCorrections() []row {
	const shots, read = 100, 50
	var gets []func()
	for _, count := range []int{0, 1000} {
		a := newArchiveOf(setup{services: "serve, tier"}, shots, func(int) int { return 40_000 })
		defer a.stop()
		for n := range count {
			other := (read + 49 + n/5%50) % shots // from 99 round to 48, since a shift in the shot just before would reach into the read
			selection, change := fmt.Sprintf("shot=%d&key=M%d", other, 7+n/250), ""
			switch n % 5 {
			case 0:
				selection, change = fmt.Sprint("key=M", 12+n%20), `"gain": 1.01`
			case 1:
				selection, change = fmt.Sprint("shot=", other), `"swap": ["M7", "M8"]`
			case 2:
				change = `"shift": "250us"`
			case 3:
				selection, change = fmt.Sprintf("shot=%d&key=M%d", other, n/250), fmt.Sprintf(`"to_shot": "%d"`, read+1+n%40)
			default:
				selection, change = fmt.Sprintf("%s&t0=0.0%d&t1=0.0%[2]d5", selection, 10+n/250), `"bad": true`
			}
			must(a.try(http.MethodPost, "/v1/corrections/"+a.topic("counts")+"?"+selection, []byte(`{"why": "a benchmark", `+change+"}")))
		}
		path := fmt.Sprintf("/v1/samples/%s?shot=%d&key=M7&format=arrow&compact=2", a.topic("counts"), read)
		gets = append(gets, func() { must(a.try(http.MethodGet, path, nil)) })
	}
	took := medianTimes(2001, gets...)
	return []row{{"a read, with 1,000 corrections elsewhere", took[1], "with none", took[0], "ms", 0, 1.05}}
}

// compareCatalogue searches 100,000 shots that have 20 attributes each.
func compareCatalogue() []row {
	const shots, atOnce = 100_000, 2000
	a := newArchiveOf(setup{services: "serve, tier"}, shots, func(int) int { return 0 })
	defer a.end()
	for first := 0; first < shots; first += atOnce {
		attributes := map[int]map[string]any{}
		for shot := first; shot < first+atOnce; shot++ {
			attributes[shot] = map[string]any{"ip": shot % 1000 * 2000, "gas": []string{"H2", "D2", "He"}[shot%3]}
			for n := range 18 {
				attributes[shot][fmt.Sprint("a", n)] = float64(shot*n) / 8
			}
		}
		must(a.try(http.MethodPost, "/v1/attributes/"+a.machine, must(json.Marshal(attributes))))
	}
	var found []json.RawMessage
	took := medianTimes(9, func() {
		check(json.Unmarshal(must(a.try(http.MethodGet, "/v1/shots/"+a.machine+"?where=ip>=1.94e6&where=gas=D2", nil)), &found))
	})
	if len(found) != 1000 {
		panic(fmt.Sprint("the search found ", len(found), " shots"))
	}
	return []row{
		{"a search of 100,000 shots that finds 1,000", took[0], "a second", 1000, "ms", 0, 0.5},
		{"memory with that catalogue", peakOf(a.process), "limits.memory", 512, "MiB resident", 0, 1},
	}
}
