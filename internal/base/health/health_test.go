package health

import (
	"errors"
	"slices"
	"testing"
)

func TestProblemsComeByUrgencyAndAKafkaOutageHidesItsEchoes(t *testing.T) {
	var board Board
	want := func(problems ...string) {
		t.Helper()
		if got := board.Problems(); !slices.Equal(got, problems) {
			t.Errorf("got %q, want %q", got, problems)
		}
	}
	want()
	board.ReportOnKafka("tiering", errors.New("no answer"))
	board.Report("feed adc", errors.Join(errors.New("silent"), errors.New("b"), errors.New("c")))
	board.Report(Spool, errors.New("filling"))
	board.Report(Spool, errors.New("full"))
	want("spool: full", "feed adc: silent (and 2 more in the log)", "tiering: no answer")

	board.Report(Kafka, errors.New("away"))
	want("spool: full", "kafka: away", "feed adc: silent (and 2 more in the log)")

	board.Report(Kafka, nil)
	board.Report("feed adc", nil)
	want("spool: full", "tiering: no answer")
	if board.Problem(Spool) != "full" || board.Problem(Kafka) != "" {
		t.Errorf("the problems of the spool and of Kafka are %q and %q", board.Problem(Spool), board.Problem(Kafka))
	}
}
