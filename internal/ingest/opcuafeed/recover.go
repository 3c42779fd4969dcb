package opcuafeed

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
)

// After a cut connection, a server may still have the subscription, with its queues and the messages that were not acknowledged.
// If not, it may keep a history of some nodes. What neither has is reported.

// follows compares the numbers of messages, which wrap around.
func follows(number, other uint32) bool { return int32(number-other) > 0 }

// isRefusal tells an answer of the server from a failure of the connection.
func isRefusal(err error) bool {
	status, answered := errors.AsType[ua.StatusCode](err)
	return answered && status != ua.StatusBadTimeout && status != ua.StatusBadServerNotConnected && status != ua.StatusBadConnectionClosed
}

// resume takes over the subscription of an earlier session, and reports whether the server still had it.
func (s *session) resume(ctx context.Context) (bool, error) {
	if s.subscription == 0 {
		return false, nil
	}
	if !s.continued {
		// The library hangs up at some refusals, so the next session does not ask again.
		wanted := s.subscription
		s.subscription = 0
		response, err := call[*ua.TransferSubscriptionsResponse](ctx, s.client, &ua.TransferSubscriptionsRequest{SubscriptionIDs: []uint32{wanted}})
		if err != nil && !isRefusal(err) {
			return false, err
		} else if err != nil || len(response.Results) != 1 || qualityOf(response.Results[0].StatusCode) != good {
			return false, nil //nolint:nilerr // the server has answered that it lacks the subscription
		}
		s.subscription = wanted
	}
	for _, at := range s.monitored() {
		s.Change(at, time.Time{}, func(status *ingest.ItemStatus) { status.Connected = true })
	}
	return true, nil
}

// takeInOrder takes a message, after asking again for those before it that never came. One without values only has the number of the next.
func (s *session) takeInOrder(ctx context.Context, message *ua.NotificationMessage, available []uint32) error {
	if message == nil {
		return nil
	}
	missed := slices.DeleteFunc(slices.Clone(available), func(number uint32) bool { return !follows(number, s.taken) || !follows(message.SequenceNumber, number) })
	slices.SortFunc(missed, func(a, b uint32) int { return int(int32(a - b)) })
	lacking := int(int32(message.SequenceNumber-s.taken)) - 1
	if s.taken > message.SequenceNumber { // no message has the number 0
		lacking--
	}
	for _, number := range missed {
		response, err := call[*ua.RepublishResponse](ctx, s.client, &ua.RepublishRequest{SubscriptionID: s.subscription, RetransmitSequenceNumber: number})
		if isRefusal(err) {
			continue
		} else if err != nil {
			return err
		} else if err := s.take(ctx, response.NotificationMessage); err != nil {
			return err
		}
		lacking--
	}
	if lacking > 0 {
		s.reportMissed(s.monitored(), message.PublishTime)
		s.taken = message.SequenceNumber - 1
	}
	if s.heardAt = message.PublishTime; len(message.NotificationData) == 0 || !follows(message.SequenceNumber, s.taken) {
		return nil
	}
	return s.take(ctx, message)
}

func (s *session) monitored() (places []int) {
	refused := map[int]bool{}
	for _, at := range s.unmonitored {
		refused[at] = true
	}
	for at := range s.nodes {
		if !refused[at] {
			places = append(places, at)
		}
	}
	return places
}

// recoverFromHistory stores what the nodes that keep a history had since the last message. The new subscription has begun, so nothing falls between the two.
func (s *session) recoverFromHistory(ctx context.Context) error {
	if s.heardAt.IsZero() {
		return nil
	}
	places := s.monitored()
	kept, err := readAll(ctx, s.client, s.idsOf(places), ua.AttributeIDHistorizing)
	if err != nil {
		return err
	}
	var missed []int
	for i, at := range places {
		whole := contentOf(kept[i]) == true && s.nodes[at].last != 0
		if whole {
			if whole, err = s.readHistory(ctx, at); err != nil {
				return err
			}
		}
		if !whole {
			missed = append(missed, at)
		}
	}
	s.reportMissed(missed, time.Now())
	return nil
}

// readHistory reports whether the history reaches back to the node's last value. That of a server which has restarted may not.
func (s *session) readHistory(ctx context.Context, at int) (whole bool, err error) {
	const mostAsked = 1000
	n := &s.nodes[at]
	wanted := &ua.HistoryReadValueID{NodeID: n.id, DataEncoding: &ua.QualifiedName{}}
	details := &ua.ReadRawModifiedDetails{StartTime: time.Unix(0, n.last), EndTime: time.Now().Add(24 * time.Hour), NumValuesPerNode: mostAsked}
	for last := n.last; ; {
		response, err := s.client.HistoryReadRawModified(ctx, []*ua.HistoryReadValueID{wanted}, details)
		if isRefusal(err) || err == nil && (len(response.Results) != 1 || qualityOf(response.Results[0].StatusCode) == bad || response.Results[0].HistoryData == nil) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		history, _ := response.Results[0].HistoryData.Value.(*ua.HistoryData)
		if history == nil {
			return false, nil
		}
		before := n.last
		for _, value := range history.DataValues {
			if whole = whole || timeOf(value) == last; timeOf(value) > n.last {
				s.store(ctx, at, value, time.Now())
				n.recovered = n.last
			}
		}
		if wanted.ContinuationPoint = response.Results[0].ContinuationPoint; len(wanted.ContinuationPoint) > 0 {
			continue
		} else if len(history.DataValues) < mostAsked || n.last == before {
			return whole, nil
		}
		details.StartTime = time.Unix(0, n.last) // some servers only stop at the count
	}
}

// reportMissed says that some nodes may have had values since the last message which nobody has any more.
func (s *session) reportMissed(places []int, until time.Time) {
	if len(places) == 0 || s.heardAt.IsZero() {
		return
	}
	from, to := block.FormatTime(s.heardAt.UnixNano()), block.FormatTime(until.UnixNano())
	slog.Warn("the server no longer has the values that came while the connection was cut", "feed", s.Name, "nodes", len(places), "from", from, "to", to)
	s.Intake.Metrics.Lost.WithLabelValues(s.Name, ingest.Unrecovered).Add(float64(len(places)))
	for _, at := range places {
		s.Change(at, time.Time{}, func(status *ingest.ItemStatus) { status.Missed = from + "/" + to })
	}
}
