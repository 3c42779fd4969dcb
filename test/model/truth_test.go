package model

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// parquetFiles returns what the pattern <cold>/<topic>/**/*.parquet matches for the day's topics.
func parquetFiles(t testing.TB, store string) (files []string) {
	err := filepath.WalkDir(store, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasPrefix(path, filepath.Join(store, "m.d.")) && strings.HasSuffix(path, ".parquet") {
			files = append(files, path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	testenv.Must(t, err)
	return files
}

// tiered counts each value in the cold store, with a reader that is not ingestd's.
func (d *day) tiered() map[int64]int {
	found := map[int64]int{}
	for _, path := range parquetFiles(d.T, d.storeFolder()) {
		content, err := os.Open(path)
		testenv.Must(d.T, err)
		reader := parquet.NewReader(content)
		column, isValue := reader.Schema().Lookup("value")
		if !isValue {
			column, _ = reader.Schema().Lookup("counts")
		}
		for rows := make([]parquet.Row, 64); !errors.Is(err, io.EOF); {
			var n int
			if n, err = reader.ReadRows(rows); !errors.Is(err, io.EOF) {
				testenv.Must(d.T, err)
			}
			for _, row := range rows[:n] {
				found[row[column.ColumnIndex].Int64()]++
			}
		}
		testenv.Must(d.T, errors.Join(reader.Close(), content.Close()))
	}
	return found
}

// outOfReach returns the samples that no read can have now, and that have not been given up.
func (d *day) outOfReach() map[*batch][]sample {
	var tiered map[int64]int
	if !d.site.storeAway() {
		tiered = d.tiered()
	}
	missing := map[*batch][]sample{}
	for _, b := range d.ledger.batches {
		if !d.site.kafkaAway() && (b.inKafka || b.inSpool && (b.kind != plug || !d.stateHeld())) {
			continue
		}
		for _, s := range b.samples {
			// Until both tiers are there, a daemon cannot know that a sample which was given up has not come back.
			if tiered[s.value] == 0 && (!b.givenUp[s.value] || !d.site.well()) {
				missing[b] = append(missing[b], s)
			}
		}
	}
	return missing
}

// samplesInKafka counts the different sample numbers in the records of the day's topics.
func (d *day) samplesInKafka() int {
	cluster, err := kafka.Connect(kafka.Options{Brokers: []string{d.Broker.Address()}})
	testenv.Must(d.T, err)
	defer cluster.Close()
	numbers := map[string]bool{}
	for _, topic := range []string{"m.d.coils", "m.d.currents", "m.d.plug", "m.d.counts"} {
		partitions, _ := cluster.Partitions(d.T.Context(), topic) // a topic that is not there has no samples
		for _, partition := range partitions {
			_, err := cluster.Scan(d.T.Context(), &partition, partition.Start, func(r *kgo.Record) error {
				stamp, err := record.ReadStamp(r)
				for number := stamp.Numbers.From; number < stamp.Numbers.To; number++ {
					numbers[fmt.Sprint(topic, r.Partition, stamp.Source, number)] = true
				}
				return err
			})
			testenv.Must(d.T, err)
		}
	}
	return len(numbers)
}

// checkParquet is for the end of the day, when the cold store alone must have each sample once.
func (d *day) checkParquet() {
	tiered := d.tiered()
	for _, b := range d.ledger.batches {
		for _, s := range b.samples {
			if count := tiered[s.value]; count > 1 || count == 0 && !b.givenUp[s.value] {
				d.T.Errorf("Parquet has %v %d times", s, count)
			}
		}
	}
}

// checkGaps is for a site that is well and has just been flushed. The status and the list of gaps must show exactly the topics that lack samples.
func (d *day) checkGaps() {
	lacking := map[kind]int{}
	for b, missing := range d.outOfReach() {
		lacking[b.kind] += len(missing)
	}
	for _, k := range kinds {
		var gaps []struct {
			What     string
			Accepted any
		}
		d.Get("/v1/gaps/"+aliases[k], &gaps)
		var open []string
		for _, gap := range gaps {
			if gap.Accepted == nil {
				open = append(open, gap.What)
			}
		}
		mayLack := lacking[k] > 0 || k == plug && len(d.ledger.stateAtRisk()) > 0
		if len(open) == 0 && lacking[k] > 0 || len(open) > 0 && !mayLack {
			d.T.Errorf("%s lacks %d samples, and its open gaps are %q", aliases[k], lacking[k], open)
		}
	}
	if len(lacking) > 0 {
		d.AwaitProblem("gap in")
	}
}
