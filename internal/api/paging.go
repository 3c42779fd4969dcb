package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/query"
)

// totalHeader counts all that match a request for one page of a list, and nextHeader is the `after` of the next page, escaped as in a URL.
const totalHeader, nextHeader = "Ingestd-Total", "Ingestd-Next"

var pagingParameters = []string{"limit", "after", "search", "reverse"}

// pager keeps one page of a list of any length, in natural order.
type pager struct {
	limit         int
	after, search string
	reverse       bool

	// total counts those that match the search, and later those of them that come after the earlier pages.
	total, later int
	latest       string
	kept         []named
}

type named struct {
	name string
	item any
}

// pagerOf returns nil for a request that asks for the whole list.
func pagerOf(r *http.Request) (*pager, error) {
	const mostListed = 200
	parameters := r.URL.Query()
	if !slices.ContainsFunc(pagingParameters, parameters.Has) {
		return nil, nil
	}
	limit, err := strconv.Atoi(parameters.Get("limit"))
	if err != nil || limit < 1 || limit > mostListed {
		return nil, failf(http.StatusBadRequest, "a page needs a limit, which is a whole number from 1 to %d", mostListed)
	}
	reverse, err := query.ParseTruth(cmp.Or(parameters.Get("reverse"), "false"))
	if err != nil {
		return nil, failf(http.StatusBadRequest, "reverse: %w", err)
	}
	return &pager{limit: limit, after: parameters.Get("after"), search: strings.ToLower(parameters.Get("search")), reverse: reverse}, nil
}

func (p *pager) compare(a, b string) int {
	if p.reverse {
		a, b = b, a
	}
	return compareNaturally(a, b)
}

// offer calls item only if the page has a place for it so far. Of several in a row with one name, the first is kept.
func (p *pager) offer(name string, item func() any) {
	if !strings.Contains(strings.ToLower(name), p.search) {
		return
	}
	if p.total > 0 && name == p.latest {
		return
	}
	at, _ := slices.BinarySearchFunc(p.kept, name, func(kept named, name string) int { return p.compare(kept.name, name) })
	if p.total, p.latest = p.total+1, name; p.after != "" && p.compare(name, p.after) <= 0 {
		return
	}
	if p.later++; at < p.limit {
		p.kept = slices.Insert(p.kept[:min(len(p.kept), p.limit-1)], at, named{name, item()})
	}
}

func (p *pager) send(w http.ResponseWriter) error {
	w.Header().Set(totalHeader, strconv.Itoa(p.total))
	if p.later > len(p.kept) {
		w.Header().Set(nextHeader, url.PathEscape(p.kept[len(p.kept)-1].name))
	}
	list := newList(w)
	for _, each := range p.kept {
		list.add(each.item)
	}
	return list.end(nil)
}

// compareNaturally orders runs of digits by their value, so that M2 comes before M10.
func compareNaturally(a, b string) int {
	for x, y := a, b; x != "" || y != ""; {
		xDigits, yDigits := leadingDigits(x), leadingDigits(y)
		if xDigits == "" || yDigits == "" {
			if order := cmp.Compare(x[:min(len(x), 1)], y[:min(len(y), 1)]); order != 0 {
				return order
			}
			x, y = x[1:], y[1:]
			continue
		}
		xValue, yValue := strings.TrimLeft(xDigits, "0"), strings.TrimLeft(yDigits, "0")
		if order := cmp.Or(cmp.Compare(len(xValue), len(yValue)), cmp.Compare(xValue, yValue)); order != 0 {
			return order
		}
		x, y = x[len(xDigits):], y[len(yDigits):]
	}
	return cmp.Compare(a, b) // they differ in leading zeros at most
}

func leadingDigits(text string) string {
	end := 0
	for end < len(text) && '0' <= text[end] && text[end] <= '9' {
		end++
	}
	return text[:end]
}
