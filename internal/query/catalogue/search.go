package catalogue

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// condition reports whether something holds of a shot.
type condition func(shot.Shot, entry) bool

var conditionForm = regexp.MustCompile(`(?s)^\s*([^=!<>~]+?)\s*(==|!=|<=|>=|=|<|>|~)\s*(.*?)\s*$`)

// joinedConditions finds a second condition in what would be the value of the first.
var joinedConditions = regexp.MustCompile(`(?i)^[^"].*(\s(and|or)\s|&&?|\|\|?|,)\s*[\pL][\pL\pN_.-]*\s*[=!<>~]`)

// numberWithUnit is text such as 1MA, which is no number.
var numberWithUnit = regexp.MustCompile(`^[-+]?[\d.]+ ?\pL`)

const contains = "~"

// NameIn returns what a condition is about, or "" if it has not the form of one.
func NameIn(condition string) string {
	if parts := conditionForm.FindStringSubmatch(condition); parts != nil {
		return parts[1]
	}
	return ""
}

// Search yields the shots for which all conditions hold, earliest first. If it is given ids, it looks at those alone, in their order.
func (c *Catalogue) Search(timeline *shot.Timeline, ids, conditions []string) (iter.Seq[shot.Shot], error) {
	const mostConditions = 100
	if len(conditions) > mostConditions {
		return nil, fmt.Errorf("%w: a search has at most %d conditions", ErrInvalid, mostConditions)
	}
	var all []condition
	for _, typed := range conditions {
		parsed, err := c.parseCondition(typed, timeline)
		if err != nil {
			return nil, fmt.Errorf("%w: %.256q: %w", ErrInvalid, typed, err)
		}
		all = append(all, parsed)
	}
	candidates := timeline.Forward("")
	if len(ids) > 0 {
		candidates = timeline.Among(ids)
	}
	return func(yield func(shot.Shot) bool) {
		for s := range candidates {
			c.mu.RLock()
			known := c.shots[s.ID]
			c.mu.RUnlock()
			if !slices.ContainsFunc(all, func(holds condition) bool { return !holds(s, known) }) && !yield(s) {
				return
			}
		}
	}, nil
}

func (c *Catalogue) parseCondition(typed string, timeline *shot.Timeline) (condition, error) {
	parts := conditionForm.FindStringSubmatch(typed)
	if parts == nil || parts[3] == "" || strings.ContainsAny(parts[3][:1], "=<>") {
		return nil, errors.New("a condition is a name, then one of = != < <= > >= ~, and a value, such as 'ip>1e6' (in quotes, for the shell)")
	}
	name, operator := parts[1], parts[2]
	if joinedConditions.MatchString(parts[3]) {
		return nil, errors.New(`give each condition by itself, and all must hold; text that has such words goes in double quotes`)
	} else if inner, quoted := strings.CutPrefix(parts[3], "'"); quoted && strings.HasSuffix(inner, "'") {
		parts[3] = `"` + strings.TrimSuffix(inner, "'") + `"`
	}
	wanted, err := parseValue(Spelled(parts[3]))
	if err != nil {
		return nil, err
	} else if wanted.kind != text {
		wanted.spelling = []byte(parts[3])
	}
	switch name {
	case topology.ShotStart, topology.ShotTrigger, topology.ShotEnd:
		return momentCondition(name, operator, string(wanted.spelling))
	case topology.ShotColumn:
		return idCondition(operator, wanted, timeline)
	case noteName, "notes":
		if operator != contains {
			return nil, errors.New("notes are searched for a part of their text, as in note~disruption")
		}
		return func(_ shot.Shot, known entry) bool {
			return slices.ContainsFunc(known.notes, func(note Note) bool { return containsFolded(note.Text, wanted) })
		}, nil
	}
	return c.attributeCondition(name, operator, wanted, parts[3][0] == '"')
}

func containsFolded(whole string, part value) bool {
	return strings.Contains(strings.ToLower(whole), strings.ToLower(string(part.spelling)))
}

// holds reports whether the outcome of a comparison meets an operator.
func holds(operator string, order int) bool {
	switch {
	case operator == "!=":
		return order != 0
	case order == 0:
		return strings.HasSuffix(operator, "=")
	case order < 0:
		return operator[0] == '<'
	}
	return operator[0] == '>'
}

func isOrdering(operator string) bool { return operator[0] == '<' || operator[0] == '>' }

func momentCondition(name, operator, typed string) (condition, error) {
	at, err := query.ParseMoment(typed)
	if err != nil {
		return nil, err
	} else if _, dateErr := time.Parse(time.DateOnly, typed); operator == contains || dateErr == nil && !isOrdering(operator) {
		return nil, fmt.Errorf("a date is its midnight, so give a day as two conditions, %s>=DATE and %[1]s<DATE", name)
	}
	return func(s shot.Shot, _ entry) bool {
		moment := s.Moment(name)
		return moment != nil && holds(operator, cmp.Compare(moment.At, *at))
	}, nil
}

// idCondition compares ids as numbers if it is given one, and otherwise by the order of the shots.
func idCondition(operator string, wanted value, timeline *shot.Timeline) (condition, error) {
	id := string(wanted.spelling)
	if _, _, known := timeline.Find(id); isOrdering(operator) && wanted.kind != number && !known {
		return nil, errors.New("give a number, or a shot that has been announced")
	}
	return func(s shot.Shot, _ entry) bool {
		switch {
		case operator == contains:
			return containsFolded(s.ID, wanted)
		case !isOrdering(operator) || s.ID == id:
			return holds(operator, strings.Compare(s.ID, id))
		case wanted.kind == number:
			own, err := strconv.ParseFloat(s.ID, 64)
			return err == nil && holds(operator, cmp.Compare(own, wanted.number))
		}
		return timeline.Precedes(s.ID, id) == (operator[0] == '<')
	}, nil
}

// attributeCondition never holds of a shot that lacks the attribute.
func (c *Catalogue) attributeCondition(name, operator string, wanted value, quoted bool) (condition, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	place, known := c.places[name]
	switch {
	case !known:
		return nil, fmt.Errorf("no shot of %s has the attribute %.64q%s", c.machine, name, suggest.Hint(name, slices.Concat(c.names, ownNames)))
	case isOrdering(operator) && wanted.kind == text && c.kinds[place]&number != 0,
		operator != contains && wanted.kind == text && c.kinds[place]&number != 0 && numberWithUnit.Match(wanted.spelling) && !quoted:
		return nil, fmt.Errorf("some shots have a number as %s, and this value is text: a number has no unit, as in 1e6", name)
	case isOrdering(operator) && (c.kinds[place]&wanted.kind == 0 || wanted.kind == truth):
		return nil, fmt.Errorf("no shot has a %s that can be set against this value: a number has no unit, as in 1e6", name)
	case operator != contains && c.kinds[place]&(wanted.kind|text) == 0:
		return nil, fmt.Errorf("no shot has a %s of this value's kind: a number has no unit, and a truth is true or false", name)
	}
	return func(_ shot.Shot, known entry) bool {
		for at, own := range unpack(known.attributes) {
			if at == place {
				return own.meets(operator, wanted)
			}
		}
		return false
	}, nil
}

func (v value) meets(operator string, wanted value) bool {
	switch {
	case operator == contains:
		return containsFolded(string(v.spelling), wanted)
	case v.kind == number && wanted.kind == number:
		return holds(operator, v.compareNumber(wanted))
	case v.kind != wanted.kind && isOrdering(operator):
		return false
	case v.kind == truth:
		return bytes.EqualFold(v.spelling, wanted.spelling) == (operator != "!=")
	}
	return holds(operator, bytes.Compare(v.spelling, wanted.spelling))
}

// compareNumber tells apart whole numbers that are too long for a float.
func (v value) compareNumber(other value) int {
	if order := cmp.Compare(v.number, other.number); order != 0 {
		return order
	}
	own, ownErr := strconv.ParseInt(string(v.spelling), 10, 64)
	others, otherErr := strconv.ParseInt(string(other.spelling), 10, 64)
	if ownErr != nil || otherErr != nil {
		return 0
	}
	return cmp.Compare(own, others)
}
