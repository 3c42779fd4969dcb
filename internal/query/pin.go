package query

import (
	"cmp"
	"fmt"
	"net/url"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Pin checks the parameters of a read, and spells out whatever in them depends on when it is made.
func Pin(topic *topology.Topic, parameters url.Values, shots *shot.Timeline) error {
	q, err := Parse(parameters)
	if q.Topic = topic; err != nil {
		return err
	} else if err := q.validate(); err != nil {
		return err
	} else if q.Live {
		return fmt.Errorf("%w: a live read cannot be repeated", ErrInvalid)
	}
	now := time.Now().UnixNano()
	if q.To == nil && (len(q.Shots) == 0 || shots.At(now).Shot != "") { // or it would take in the samples yet to come
		q.To = &now
	}
	for name, at := range map[string]*int64{"from": q.From, "to": q.To, "as_of": cmp.Or(q.AsOf, &now)} {
		if at != nil {
			parameters.Set(name, block.FormatTime(*at))
		}
	}
	return nil
}
