package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/query/correct"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// uploadPatience rides out a daemon's restart, or a spool that is full for a while.
const uploadPatience = time.Minute

// upload sends a file's chunks, so that none is stored twice. A part's key is made of its place and its first
// row, not of its end: so a file that has grown meets its earlier keys, and the daemon says where those parts ended.
type upload struct {
	client *client
	// path is the route that takes the samples.
	topic, path string
	body        bytes.Buffer
	// passed counts the samples before the next part.
	passed                    int
	stored, repeated, refused int64
	// causes names the first few rows that the daemon refused.
	causes []error
	// changedAt is the first row that was stored beside another version of itself, or 0.
	changedAt int
}

// takenKey is the answer that a key came before with another body, of that many samples.
type takenKey struct{ samples int }

func (takenKey) Error() string { return "the key was used for other rows" }

func (u *upload) send(ctx context.Context, chunk sheet.Chunk) (err error) {
	for len(chunk) > 0 && err == nil {
		chunk, err = u.sendPart(ctx, chunk)
	}
	return err
}

// replace stores all that send sends as a version, and then makes that current.
func (u *upload) replace(ctx context.Context, sent *survey, why string, send func() error) error {
	var begun api.NewVersion
	err := u.client.call(ctx, http.MethodPost, route("versions", u.topic), nil, &begun)
	if err == nil {
		u.path = route("versions", u.topic, begun.Version, "samples")
		err = cmp.Or(send(), u.refusal())
	}
	if err != nil {
		return fmt.Errorf("%w\nnothing was replaced, and reads give the old version", err)
	}
	var outcome correct.Outcome
	commit := correct.Commit{Shots: slices.Sorted(maps.Keys(sent.shots)), Samples: sent.samples, Reason: correct.Reason{Why: why}}
	for giveUp := time.Now().Add(uploadPatience); ; {
		err = u.client.call(ctx, http.MethodPost, route("versions", u.topic, begun.Version, "commit"), commit, &outcome)
		if !retries(ctx, err, giveUp) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nreads give one version whole, and `ingestd versions %s` says which", err, u.topic)
	}
	printWarnings(outcome.Warnings)
	fmt.Printf("%s: %s.\nStored as a new version of %d series, by correction %s.\n", u.topic, sent.summary(), outcome.SeriesCount, outcome.ID)
	return nil
}

// retries waits a moment, if a request that can safely be sent again has failed in a way that may pass.
func retries(ctx context.Context, err error, giveUp time.Time) bool {
	refused, answered := errors.AsType[*refusal](err)
	return err != nil && (!answered || refused.status == http.StatusServiceUnavailable) && time.Now().Before(giveUp) &&
		sleep.For(ctx, cmp.Or(refused, &refusal{}).retryAfter())
}

// sendPart sends the chunk, or else finds that its start is stored, and returns the rest.
func (u *upload) sendPart(ctx context.Context, chunk sheet.Chunk) (rest sheet.Chunk, err error) {
	firstRow, _ := chunk.Cut(1)
	if err := u.encode(firstRow); err != nil {
		return nil, err
	}
	for version, start, stored := 0, sha256.Sum256(u.body.Bytes()), u.stored; ; version++ {
		key := fmt.Sprintf("%d-%x-%d", u.passed, start, version)
		rest, err = nil, u.post(ctx, key, chunk)
		if earlier, taken := errors.AsType[takenKey](err); taken && earlier.samples < chunk.Samples() {
			var head sheet.Chunk
			head, rest = chunk.Cut(max(earlier.samples, 1))
			err = u.post(ctx, key, head)
		}
		if _, taken := errors.AsType[takenKey](err); !taken {
			if version > 0 && u.stored > stored {
				u.changedAt = cmp.Or(u.changedAt, firstRow[0].Numbers[0])
			}
			return rest, err
		}
	}
}

// encode leaves out empty columns, so that a part has the same bytes after later rows have brought a new one.
func (u *upload) encode(chunk sheet.Chunk) error {
	u.body.Reset()
	tables := chunk.Filled()
	writer := block.NewArrowWriter(&u.body, tables[0].Fields())
	for i := range tables {
		if err := writer.Write(&tables[i]); err != nil {
			return fmt.Errorf("the rows could not be written as Arrow: %w", err)
		}
	}
	return writer.Close()
}

func (u *upload) post(ctx context.Context, key string, chunk sheet.Chunk) error {
	if err := u.encode(chunk); err != nil {
		return err
	}
	header := http.Header{"Content-Type": {record.Arrow}, api.IdempotencyHeader: {key}}
	for giveUp := time.Now().Add(uploadPatience); ; {
		response, err := u.client.do(ctx, http.MethodPost, u.path, header, u.body.Bytes())
		refused, answered := errors.AsType[*refusal](err)
		switch {
		case err == nil:
			response.Body.Close()
			u.count(response.Header, chunk.Samples(), 0)
			return nil
		case answered && refused.status == http.StatusUnprocessableEntity:
			if samples, unsaid := strconv.Atoi(refused.header.Get(api.RowsHeader)); unsaid == nil {
				return takenKey{samples}
			}
			return err
		case answered && refused.status == http.StatusBadRequest && strings.HasPrefix(refused.Failure.Error, "partial write"):
			u.count(refused.header, chunk.Samples(), refused.Refused)
			u.noteCauses(chunk, refused.Refusals)
			return nil
		case !retries(ctx, err, giveUp):
			return err
		}
	}
}

func (u *upload) count(answer http.Header, samples, refused int) {
	u.passed += samples
	u.refused += int64(refused)
	if answer.Get(api.RepeatedHeader) != "" {
		u.repeated += int64(samples - refused)
	} else {
		u.stored += int64(samples - refused)
	}
}

// noteCauses gives each refusal its row in the file, since the daemon counts the samples of one request.
func (u *upload) noteCauses(chunk sheet.Chunk, refusals []ingest.Refusal) {
	const mostNamed = 5
	for _, refusal := range refusals[:min(len(refusals), mostNamed-len(u.causes))] {
		u.causes = append(u.causes, fmt.Errorf("row %d: %s", chunk.NumberOf(refusal.Item), refusal.Detail))
	}
}

// refusal returns an error if the daemon refused any sample, in this run or in the earlier one that it repeats.
func (u *upload) refusal() error {
	if u.refused == 0 {
		return nil
	}
	summary := fmt.Errorf("%s samples were refused, and are dead letters: see `ingestd dlq list %s`", humanize.Comma(u.refused), u.topic)
	return errors.Join(append([]error{summary}, u.causes...)...)
}
