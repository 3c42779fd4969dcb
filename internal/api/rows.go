package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/idempotency"
	"github.com/ingestd/ingestd/internal/ingest/jsonfeed"
	"github.com/ingestd/ingestd/internal/ingest/tablefeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

const (
	// IdempotencyHeader carries a key under which a request is stored only once.
	IdempotencyHeader = "Idempotency-Key"
	// RepeatedHeader marks the answer to a request that was stored before.
	RepeatedHeader = "Ingestd-Repeated"
	// RowsHeader tells how many rows the first request with an idempotency key had, when the key comes again with another
	// body.
	RowsHeader = "Ingestd-Rows"
)

// jsonTypes includes the content types that curl and other simple clients send by default.
var jsonTypes = []string{
	"application/json", "application/jsonl", "application/x-ndjson", "application/ndjson", "application/jsonlines",
	"", "text/plain", "application/x-www-form-urlencoded",
}

// bodyReader reads a body into a batch.
type bodyReader func(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error

// rowReader returns the reader for a request's content type, and the word that messages use for a row of that type.
func (s *Server) rowReader(r *http.Request) (read bodyReader, item string, err error) {
	switch mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case slices.Contains(jsonTypes, mediaType):
		return jsonfeed.ReadBody, "row", nil
	case isArrow(r):
		return tablefeed.ReadArrow, "row", nil
	case mediaType == "text/csv" || mediaType == "text/tab-separated-values":
		options, err := csvOptions(r.URL.Query())
		return func(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
			return tablefeed.ReadCSV(ctx, batch, body, arrival, parameters["charset"], options)
		}, "line", err
	default:
		return nil, "", failf(http.StatusUnsupportedMediaType, "the Content-Type %.64q is not supported: send %s, application/jsonl, text/csv or %s", mediaType, record.JSON, record.Arrow)
	}
}

func isArrow(r *http.Request) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return mediaType == record.Arrow || mediaType == "application/vnd.apache.arrow.file"
}

// csvOptions reads the parameters for a table. They are named after the flags of `ingestd send`, since the messages about a
// table name those flags.
func csvOptions(parameters url.Values) (o sheet.Options, err error) {
	texts := map[string]*string{
		"key": &o.Key, "shot": &o.Shot, "zone": &o.Zone, "date-order": &o.DateOrder, "time-unit": &o.TimeUnit, "separator": &o.Separator, "decimal": &o.Decimal,
	}
	lists := map[string]*[]string{"label": &o.Labels, "column": &o.Columns, "channel": &o.Channels, "ignore": &o.Ignore, "scale": &o.Scales, "missing": &o.Missing}
	for name, values := range parameters {
		switch {
		case texts[name] != nil:
			*texts[name] = values[0]
		case lists[name] != nil:
			*lists[name] = values
		case name == "start":
			if o.Start, err = query.ParseMoment(values[0]); err != nil {
				return o, failf(http.StatusBadRequest, "start: %w", err)
			}
		case name != "p":
			known := append(slices.AppendSeq(slices.Sorted(maps.Keys(texts)), maps.Keys(lists)), "start")
			return o, failf(http.StatusBadRequest, "unknown parameter %.64q%s; `ingestd send` has more flags", name, suggest.Hint(name, known))
		}
	}
	return o, nil
}

func (s *Server) writeRows(w http.ResponseWriter, r *http.Request) error {
	const longestName = 256
	read, item, err := s.rowReader(r)
	if err != nil {
		return err
	}
	target := r.PathValue("topic")
	origin := record.Origin{Feed: Feed, Format: record.JSONFormat, Target: strings.ToValidUTF8(target[:min(len(target), longestName)], "")}
	unit, err := lineproto.ParsePrecision(r.URL.Query().Get("time-unit"))
	if origin.Precision = int64(unit); err != nil && item == "row" { // a table of text has more units, and its reader checks them
		return failf(http.StatusBadRequest, "time-unit: %w", err)
	}
	if origin.Version = r.PathValue("version"); origin.Version != "" {
		if err := s.Corrector.CheckOpen(s.topology().Lookup(target), origin.Version); err != nil {
			return err
		}
	}
	err = s.withBody(r, origin, func(batch *ingest.Batch, body []byte) error {
		storeBody := func(ctx context.Context) error { return store(ctx, batch, read, body, item) }
		key, topic := r.Header.Get(IdempotencyHeader), s.topology().Lookup(target)
		if key == "" || topic == nil || !topic.Fed() || batch.Permit(topic) != nil {
			return storeBody(r.Context())
		}
		return s.Receipts.StoreOnce(r.Context(), topic, origin.Version+key, body, batch, storeBody)
	})
	if repeat, isRepeat := errors.AsType[*idempotency.Repeat](err); isRepeat {
		err = answerRepeat(w, repeat)
	} else if errors.Is(err, ingest.ErrTooMuch) {
		err = failf(http.StatusRequestEntityTooLarge, "%w", err)
	}
	return noContent(w, err)
}

func answerRepeat(w http.ResponseWriter, repeat *idempotency.Repeat) error {
	if !repeat.SameBody {
		w.Header().Set(RowsHeader, strconv.Itoa(int(repeat.First.Rows)))
		return failf(http.StatusUnprocessableEntity, "this %s came before with another body, so nothing was stored: use a new key for a new body", IdempotencyHeader)
	}
	w.Header().Set(RepeatedHeader, "true")
	refused := int(repeat.First.Refused)
	if refused == 0 {
		return nil
	}
	return &statusError{
		status: http.StatusBadRequest, refused: refused,
		error: fmt.Errorf("partial write: this request came before, when %d were set aside as dead letters, and the rest stored", refused),
	}
}
