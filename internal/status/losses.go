package status

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/topology"
)

// watchLosses reports what the ledger and the archive show to be lost or out of reach, and returns the open gaps.
func (m *Monitor) watchLosses() []loss.Gap {
	m.losses.Lock()
	defer m.losses.Unlock()
	survey, problems, all := m.Survey, map[string]error{}, []loss.Gap{}
	if survey.Reads {
		problems["cold store"] = survey.Archive.Away()
	}
	damage := survey.Archive.Damage()
	problems["files of the cold store"] = errors.Join(damage...)
	m.Metrics.ColdAway.Set(metrics.Flag(problems["cold store"] != nil))
	m.Metrics.ColdDamaged.Set(float64(len(damage)))

	// These come before the gaps, so that samples which turn from stranded to lost meanwhile show as one or the other.
	for _, topic := range loss.Stranded(m.Topology(), survey.Ledger) {
		if topic.Class != topology.DeadLetter {
			problems["undeclared topic "+topic.Name] = errors.New("it has samples that are not yet in Parquet, and no read reaches them: " +
				"declare it again, or if it was renamed, put this name in the aliases of the new topic")
		}
	}
	for _, topic := range slices.Concat(m.Topology().Topics(), survey.Removed()) {
		gaps := loss.Open(survey.Gaps(topic))
		all = append(all, gaps...)
		m.setGapGauges(topic, gaps)
		if len(gaps) > 0 {
			problems["gap in "+topic.Name] = gapProblem(topic, gaps)
		} else if slices.ContainsFunc(topic.WithFormer(), survey.Suspect) {
			problems["gap in "+topic.Name] = errors.New("accepted samples may be lost, and an audit will tell once Kafka and the cold store are both reachable")
		}
	}
	for former, reason := range survey.Misnamed() {
		problems["former name "+former] = errors.New(reason)
	}

	for _, subject := range m.reported {
		m.Health.Report(subject, problems[subject])
	}
	m.reported = slices.Collect(maps.Keys(problems))
	for subject, problem := range problems {
		m.Health.Report(subject, problem)
	}
	return all
}

func gapProblem(topic *topology.Topic, gaps []loss.Gap) error {
	what := gaps[0].What
	if len(gaps) > 1 {
		what += fmt.Sprintf(", and `ingestd gaps list` shows %d more", len(gaps)-1)
	}
	return fmt.Errorf("%s: reads that need them fail until they are back, or until `ingestd gaps accept %s --why TEXT`", what, topic.Name)
}

func (m *Monitor) setGapGauges(topic *topology.Topic, gaps []loss.Gap) {
	if !topic.Fed() && len(gaps) == 0 {
		m.Metrics.OpenGaps.DeleteLabelValues(topic.Name)
		m.Metrics.GapSamples.DeleteLabelValues(topic.Name)
		return
	}
	samples := uint64(0)
	for _, gap := range gaps {
		samples += gap.Samples
	}
	m.Metrics.OpenGaps.WithLabelValues(topic.Name).Set(float64(len(gaps)))
	m.Metrics.GapSamples.WithLabelValues(topic.Name).Set(float64(samples))
}
