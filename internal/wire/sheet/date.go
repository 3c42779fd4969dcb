package sheet

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for --zone, on hosts that have no zone files

	"github.com/ingestd/ingestd/internal/block"
)

var (
	datePattern = regexp.MustCompile(`(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:(\d{4})(\d\d)(\d\d)|(\d{1,4}|[a-z]{3,9})([-/. ]) ?(\d{1,2}|[a-z]{3,9})[-/., ]+(\d{1,4}))(?:[T_, ]+|$)(.*)$`)
	timePattern = regexp.MustCompile(`(?i)^(?:(\d{1,2}):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)? ?(?:([ap])\.?m\.?)? ?(z|utc|gmt)?(?:([-+]\d\d?):?(\d\d)?(?: [a-z]{3,5})?)?$`)
	clockLike   = regexp.MustCompile(`\d{1,2}:\d\d(:\d\d([.,]\d)?)?`)
	dateOrders  = []string{"ymd", "dmy", "mdy"}

	errNoDate = errors.New("it is no date and time, such as 2025-03-01 12:00:00.5")
)

// dates reads dates as one file writes them.
type dates struct {
	// order is one of dateOrders, for the dates that do not tell, or "".
	order string
	zone  *zone
}

// learnOrder settles day or month first, if only one reading makes every sampled date valid.
func (d *dates) learnOrder(texts [][]byte) {
	possible := slices.DeleteFunc([]string{"dmy", "mdy"}, func(order string) bool {
		return slices.ContainsFunc(texts, func(text []byte) bool {
			parts := datePattern.FindStringSubmatch(string(text))
			return parts != nil && len(parts[7]) == 4 && number(parts[4+2*strings.Index(order, "m")]) > 12
		})
	})
	if len(possible) == 1 {
		d.order = possible[0]
	}
}

func number(digits string) int {
	value, _ := strconv.Atoi(digits) // a part that was left out is 0
	return value
}

func monthOf(text string) int {
	for month := time.January; month <= time.December; month++ {
		if len(text) >= 3 && strings.HasPrefix(strings.ToLower(month.String()), strings.ToLower(text)) {
			return int(month)
		}
	}
	return number(text)
}

func (d *dates) dayOf(parts []string) (year, month, day int, err error) {
	fields, order := []string{parts[4], parts[6], parts[7]}, d.order
	switch {
	case parts[1] != "":
		fields, order = parts[1:4], "ymd"
	case len(fields[0]) == 4 && fields[0][0] <= '9':
		order = "ymd"
	case fields[0][0] > '9':
		order = "mdy"
	case fields[1][0] > '9' && (len(fields[2]) == 4 || order != "ymd"), parts[5] == "." && order == "" && len(fields[2]) == 4:
		order = "dmy"
	case order == "":
		return 0, 0, 0, errors.New("the day, the month or the year could come first: give --date-order dmy, mdy or ymd")
	}
	const firstTwoDigitYear = 70
	years := fields[strings.Index(order, "y")]
	year = number(years)
	if len(years) == 2 {
		year = 1900 + firstTwoDigitYear + (year+100-firstTwoDigitYear)%100
	}
	return year, monthOf(fields[strings.Index(order, "m")]), number(fields[strings.Index(order, "d")]), nil
}

// parse reads a row's date and time, to which other columns add the finer parts.
func (d *dates) parse(text string, finer time.Duration, row *Row) (int64, error) {
	if len(text) > len("2006-01-02T") && text[len("2006-01-02")] == 'T' && finer == 0 {
		if ns, err := block.ParseTime(text); err == nil {
			return ns, nil
		}
	}
	date := datePattern.FindStringSubmatch(text)
	if date == nil {
		return 0, errNoDate
	}
	clock := timePattern.FindStringSubmatch(date[8])
	year, month, day, err := d.dayOf(date)
	if err != nil || clock == nil {
		return 0, cmp.Or(err, errors.New("its time of day or zone is not understood; a zone is Z, UTC or an offset"))
	}
	wall := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if int(wall.Month()) != month || wall.Day() != day {
		return 0, fmt.Errorf("month %d of %d has no day %d", month, year, day)
	}
	sinceMidnight, err := clockTime(clock)
	switch wall = wall.Add(sinceMidnight + finer); {
	case err != nil:
		return 0, err
	case clock[6]+clock[7] != "":
		offset := number(clock[7])*3600 + number(clock[7][:min(len(clock[7]), 1)]+clock[8])*60
		return block.Nanoseconds(wall.Add(-time.Duration(offset) * time.Second))
	case d.zone == nil:
		return 0, errors.New("it has no zone: give --zone, as UTC, Europe/Prague or +01:00")
	}
	return d.zone.resolve(wall, row)
}

// clockTime takes what timePattern matched. 24:00 is the end of its day.
func clockTime(clock []string) (time.Duration, error) {
	hour, minute, second := number(clock[1]), number(clock[2]), number(clock[3])
	if half := strings.ToLower(clock[5]); half != "" && hour <= 12 {
		hour = hour%12 + map[string]int{"p": 12}[half]
	}
	since := time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(number((clock[4] + "000000000")[:9]))
	if second == 60 && minute < 60 {
		return 0, errors.New("it is a leap second, which times counted since 1970 have no place for")
	} else if minute >= 60 || second >= 60 || since > dayLength {
		return 0, errors.New("there is no such time of day")
	}
	return since, nil
}
