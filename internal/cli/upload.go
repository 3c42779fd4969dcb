package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/pause"
	"github.com/ingestd/ingestd/internal/record"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// uploadPatience rides out a daemon's restart, or a spool that is full for a while.
const uploadPatience = time.Minute

// upload sends a file's chunks. Each has a key made of its place and its content, so that none is stored twice.
type upload struct {
	client           *client
	topic            string
	chunks           int
	body             bytes.Buffer
	stored, repeated int64
	// refusal is the first answer that told of dead letters.
	refusal error
}

func (u *upload) send(ctx context.Context, tables []*sheet.Table) error {
	u.body.Reset()
	writer, samples := block.NewArrowWriter(&u.body, tables[0].Fields()), int64(0)
	for _, table := range tables {
		if samples += int64(table.Rows); writer.Write(&table.Table) != nil {
			return errors.New("the rows could not be written as Arrow")
		}
	}
	if err := writer.Close(); err != nil {
		return err
	}
	u.chunks++
	header := http.Header{"Content-Type": {record.Arrow}, api.IdempotencyHeader: {fmt.Sprintf("%d-%x", u.chunks, sha256.Sum256(u.body.Bytes()))}}
	for giveUp := time.Now().Add(uploadPatience); ; {
		response, err := u.client.do(ctx, http.MethodPost, route("samples", u.topic), header, u.body.Bytes())
		refused, answered := errors.AsType[*refusal](err)
		switch {
		case err == nil:
			response.Body.Close()
			u.count(response.Header, samples)
			return nil
		case answered && refused.status == http.StatusBadRequest && strings.HasPrefix(refused.Failure.Error, "partial write"):
			u.count(refused.header, samples-int64(refused.Refused))
			u.refusal = cmp.Or(u.refusal, fmt.Errorf("some samples are dead letters; see `ingestd dlq list %s`: %.300s", u.topic, refused.Failure.Error))
			return nil
		case answered && refused.status != http.StatusServiceUnavailable, time.Now().After(giveUp), !pause.For(ctx, 500*time.Millisecond):
			return err
		}
	}
}

func (u *upload) count(answer http.Header, samples int64) {
	if answer.Get(api.RepeatedHeader) != "" {
		u.repeated += samples
	} else {
		u.stored += samples
	}
}
