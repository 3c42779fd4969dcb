package query

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/query/resample"
)

// listParameters has those of the callers' own parameters that may be repeated.
var listParameters = []string{"field", "stat", "topic"}

// Parse reads a query from the parameters of a route. Others names the extra parameters that the caller handles.
func Parse(parameters url.Values, others ...string) (q Query, err error) {
	q = Query{Keys: parameters["key"], Shots: parameters["shot"]}
	repeatable := map[string]func(text string) error{"label": q.addLabel, "key": nil, "shot": checkShot}
	readers := map[string]func(text string) error{
		"from": into(&q.From, parseBound), "to": into(&q.To, parseBound), "t0": into(&q.T0, parseSeconds), "t1": into(&q.T1, parseSeconds),
		"raw": into(&q.Raw, ParseTruth), "previous": into(&q.Previous, ParseTruth), "live": into(&q.Live, ParseTruth),
		"points": into(&q.Points, parsePoints), "compact": into(&q.Compact, parseCompactness), "allow_partial": into(&q.AllowPartial, ParseTruth),
		"as_of": into(&q.AsOf, ParseMoment), "as_recorded": into(&q.AsRecorded, ParseTruth),
		"resample": into(&q.Resample.Step, parseStep), "method": into(&q.Resample.Method, resample.ParseMethod),
	}
	maps.Copy(readers, repeatable)
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		read, known := readers[name]
		if !known && !slices.Contains(others, name) {
			return q, fmt.Errorf("%w: unknown parameter %.64q%s", ErrInvalid, name, suggest.Hint(name, append(slices.Sorted(maps.Keys(readers)), others...)))
		}
		if _, may := repeatable[name]; !may && !slices.Contains(listParameters, name) && len(withoutRepeats(parameters[name])) > 1 {
			return q, fmt.Errorf("%w: %s is given more than once, and takes one value", ErrInvalid, name)
		}
		for i := 0; read != nil && i < len(parameters[name]); i++ {
			if err := read(parameters[name][i]); err != nil {
				return q, fmt.Errorf("%w: %s: %w", ErrInvalid, name, err)
			}
		}
	}
	switch {
	case q.Resample.Method != "" && q.Resample.Step == 0:
		err = fmt.Errorf("%w: method says how to resample, so give the step too, such as resample=1ms", ErrInvalid)
	case q.NeedsTrigger() && len(q.Shots) == 0:
		err = fmt.Errorf("%w: t0 and t1 count from the trigger of a shot, so name one", ErrInvalid)
	case q.Live && q.From == nil:
		err = fmt.Errorf("%w: live needs from: give the time to start at, such as from=-1m", ErrInvalid)
	}
	return q, err
}

func (q *Query) addLabel(text string) error {
	name, value, found := strings.Cut(text, "=")
	if !found {
		return fmt.Errorf("%.64q is not NAME=VALUE", text)
	}
	at := slices.IndexFunc(q.Labels, func(label Label) bool { return label.Name == name })
	if at < 0 {
		at, q.Labels = len(q.Labels), append(q.Labels, Label{Name: name})
	}
	q.Labels[at].Values = append(q.Labels[at].Values, value)
	return nil
}

// checkShot refuses an empty shot, such as an unset variable gives, which would otherwise select every shot.
func checkShot(text string) error {
	if text == "" {
		return errors.New("it is empty: give an id, a range A..B or last, or leave it out")
	}
	return nil
}

func into[T any](value *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*value, err = parse(text)
		return err
	}
}

// ParseTruth reads a parameter that is true or false. A parameter with no value is true.
func ParseTruth(text string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(text, "true"))
	if err != nil {
		return false, fmt.Errorf("it is true or false, not %.64q", text)
	}
	return value, nil
}

func parseCompactness(text string) (Compactness, error) {
	if text == "2" {
		return AsStored, nil
	}
	if compact, err := ParseTruth(text); err != nil {
		return 0, fmt.Errorf("it is true, false or 2, not %.64q", text)
	} else if compact {
		return WithoutShotTimes, nil
	}
	return SpelledOut, nil
}

func parsePoints(text string) (int, error) {
	points, err := strconv.Atoi(text)
	if err != nil || points < 1 || points > MaxPoints {
		return 0, fmt.Errorf("%.64q is not a whole number from 1 to %d", text, MaxPoints)
	}
	return points, nil
}

func parseSeconds(text string) (*int64, error) {
	const furthest = 1e9
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(seconds) || math.Abs(seconds) > furthest {
		return nil, fmt.Errorf("%.64q is not a number of seconds, such as -0.005", text)
	}
	return new(int64(math.Round(seconds * 1e9))), nil
}

// ParseDuration reads a length of time in nanoseconds, such as -250us, 1h30m or 2d.
func ParseDuration(text string) (int64, error) {
	const longest = 250 * 365 * 24 * time.Hour
	duration, err := time.ParseDuration(text)
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		duration, err = time.ParseDuration(days + "h")
		duration = 24 * min(max(duration, -longest/24), longest/24)
	}
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a duration with its unit, such as 250us, 1.5ms, 10s, 1h or 2d", text)
	}
	return int64(duration), nil
}

func parseStep(text string) (int64, error) {
	step, err := ParseDuration(text)
	if err == nil && step <= 0 {
		err = fmt.Errorf("a step is at least 1ns, and %.64q is not", text)
	}
	return step, err
}

// parseBound is ParseMoment for a window, which a program may well ask for in 1970, where a device's uptime lies.
func parseBound(text string) (*int64, error) {
	if at, err := strconv.ParseInt(text, 10, 64); err == nil {
		return &at, nil
	}
	return ParseMoment(text)
}

// ParseMoment reads a time, a date (its midnight in UTC), "now", or a span back from now such as -1h.
func ParseMoment(text string) (*int64, error) {
	at, err := block.ParseTime(text)
	if err == nil {
		return &at, nil
	}
	if _, dateErr := time.Parse(time.DateOnly, text); dateErr == nil {
		at, err = block.ParseTime(text + "T00:00:00Z")
		return &at, err
	}
	if ago, agoErr := ParseDuration(text); text == "now" || agoErr == nil && ago < 0 {
		return new(time.Now().UnixNano() + ago), nil
	}
	return nil, fmt.Errorf("%w; or a date such as 2026-12-01, or now, or a span back in d, h, m or s, such as -36h", err)
}
