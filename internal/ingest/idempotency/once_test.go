package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/idempotency"
	"github.com/ingestd/ingestd/internal/ingest/ingesttest"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

const topic = "topics: {m.d.a: {class: measurement, key: k, fields: {v: {type: int64}}}}"

// post stores a body under a key, and returns what became of it.
func post(ctx context.Context, books *idempotency.Books, intake *ingest.Intake, key, body string) string {
	batch := intake.NewBatch(record.Origin{Target: "m.d.a"})
	err := books.StoreOnce(ctx, intake.Rules().Topology.Lookup("m.d.a"), key, []byte(body), batch, func(ctx context.Context) error {
		return errors.Join(jsonfeed.ReadBody(ctx, batch, []byte(body), time.Now()), batch.Commit(ctx))
	})
	if repeat, is := errors.AsType[*idempotency.Repeat](err); is {
		return fmt.Sprintf("repeat of %d rows, %d refused, same body %t", repeat.First.Rows, repeat.First.Refused, repeat.SameBody)
	}
	return fmt.Sprint(err)
}

func TestAKeyIsStoredOnceWhoeverComesFirst(t *testing.T) {
	t.Parallel()
	intake := ingesttest.Live(t, ingesttest.Config(t, topic))
	books, err := idempotency.Open(t.TempDir(), intake.Spool)
	testenv.Must(t, err)
	answers := make([]string, 3)
	var callers sync.WaitGroup
	for i := range answers {
		callers.Go(func() { answers[i] = post(t.Context(), books, intake, "one", `[{"k":"a","v":1},{"v":2}]`) })
	}
	callers.Wait()
	slices.Sort(answers)
	answers = append(answers, post(t.Context(), books, intake, "one", `{"k":"a","v":3}`), post(t.Context(), books, intake, "two", `{"k":"a","v":4}`))
	same := "repeat of 2 rows, 1 refused, same body true"
	ingesttest.Equal(t, answers, "<nil>", same, same, "repeat of 2 rows, 1 refused, same body false", "<nil>")
	found := ingesttest.Read(t, intake.Spool)
	ingesttest.Equal(t, append(found.Samples, found.Letters...), "a 1", "a 4", `missing_key {"v":2}`)
}

func TestAReceiptThatOnlyTheSpoolHasCountsAfterACrash(t *testing.T) {
	t.Parallel()
	intake, folder := ingesttest.Live(t, ingesttest.Config(t, topic)), t.TempDir()
	books, err := idempotency.Open(folder, intake.Spool)
	testenv.Must(t, err)
	post(t.Context(), books, intake, "one", `{"k":"a","v":1}`)
	path := filepath.Join(folder, "m.d.a.keys")
	before, err := os.ReadFile(path)
	testenv.Must(t, err)
	post(t.Context(), books, intake, "two", `{"k":"a","v":2}`)
	testenv.Must(t, os.WriteFile(path, before, 0o600)) // as if the daemon died between the two writes

	books, err = idempotency.Open(folder, intake.Spool)
	testenv.Must(t, err)
	post(t.Context(), books, intake, "one", `{"k":"a","v":1}`)
	post(t.Context(), books, intake, "two", `{"k":"a","v":2}`)
	ingesttest.Equal(t, ingesttest.Read(t, intake.Spool).Samples, "a 1", "a 2")
}

func TestAFullBookForgetsOnlyItsOldestReceipts(t *testing.T) {
	t.Parallel()
	const count = idempotency.Kept * 2
	intake, folder, stored := ingesttest.Live(t, ingesttest.Config(t, topic)), t.TempDir(), []byte("INGKEYS1")
	for n := range count {
		stored = append(stored, idempotency.For(fmt.Sprint(n), nil).Bytes()...)
	}
	testenv.Must(t, os.WriteFile(filepath.Join(folder, "m.d.a.keys"), stored, 0o600))
	books, err := idempotency.Open(folder, intake.Spool)
	testenv.Must(t, err)
	var answers []string
	for _, key := range []int{0, count, count, count - 1, count - idempotency.Kept + 1, 0} {
		answers = append(answers, post(t.Context(), books, intake, fmt.Sprint(key), `{"k":"a","v":1}`))
	}
	old := "repeat of 0 rows, 0 refused, same body false"
	ingesttest.Equal(t, answers, old, "<nil>", "repeat of 1 rows, 0 refused, same body true", old, old, "<nil>")
}
