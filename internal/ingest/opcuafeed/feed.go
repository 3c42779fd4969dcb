// Package opcuafeed subscribes to the nodes of an OPC UA server. It only reads.
package opcuafeed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua"
	"github.com/gopcua/opcua/ua"

	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/item"
)

const (
	// The server is asked to keep a subscription for this long without its client, and to queue so many values of each node.
	subscriptionLife, queueLength = 10 * time.Minute, 1000
	// It answers at least this often, also if nothing has changed.
	keepAlive = 2 * time.Second
	// mostPublished bounds the values of one message.
	mostPublished = 5000
)

// Spec says which nodes to subscribe to. An item's name is its node's id.
type Spec struct {
	Server
	// Every is how often the server samples each node.
	Every time.Duration
	Nodes []item.Item
}

// node is one that is subscribed to. Its place in the feed is its handle in the protocol.
type node struct {
	item.Source
	unit string
	// id is nil if the server lacks its namespace.
	id *ua.NodeID
	// last is the time of its latest value, and recovered that of the latest from the server's history.
	last, recovered int64
	// first is set until the present value has come, which may have been stored before.
	first bool
}

// Feed is one subscription.
type Feed struct {
	*item.Board
	ingest.FeedContext
	server *credentials
	every  time.Duration
	writer *item.Writer
	nodes  []node

	// subscription outlasts a connection. It is 0 while there is none. taken is the number of its last message, and heardAt the server's time of that.
	subscription, taken uint32
	heardAt             time.Time
	// detached is the session that has it, between two connections. silent counts those that have ended since its last message.
	detached *opcua.Session
	silent   int
	// unmonitored has the places of the nodes that the server has refused so far.
	unmonitored []int
}

// Open implements ingest.FeedSpec, for nodes that are valid.
func (s *Spec) Open(c ingest.FeedContext) (_ ingest.Feed, err error) {
	f := &Feed{FeedContext: c, every: s.Every, writer: item.NewWriter(c)}
	var names []string
	for i := range s.Nodes {
		f.nodes, names = append(f.nodes, node{Source: item.Source{Item: &s.Nodes[i]}}), append(names, s.Nodes[i].Name)
	}
	f.Board = item.NewBoard(names)
	f.server, err = s.load()
	return f, err
}

// Address is that of the server.
func (f *Feed) Address() string { return f.server.URL }

// Flush has every value so far written to the spool.
func (f *Feed) Flush(ctx context.Context) error { return f.writer.Flush(ctx) }

// Run keeps a subscription until ctx ends.
func (f *Feed) Run(ctx context.Context) {
	defer f.Health.Report("feed "+f.Name, nil)
	f.writer.Run(ctx, func() { f.Redial(ctx, f.FeedContext, "the server at "+f.server.URL, f.attend) })
}

// session is one connection.
type session struct {
	*Feed
	client *opcua.Client
	// continued is set if it has the server's session of the connection before.
	continued bool
}

func (f *Feed) attend(ctx context.Context) error {
	client, err := f.server.connect(ctx, f.detached)
	if err != nil {
		return err
	}
	s := &session{Feed: f, client: client, continued: f.detached != nil && client.Session() == f.detached}
	defer func() {
		// A subscription that has given nothing on two connections is of no more use, and closing the session ends it.
		if f.detached, f.silent = nil, f.silent+1; f.silent > 2 {
			f.subscription = 0
		} else if ctx.Err() == nil && f.subscription != 0 {
			f.detached, _ = client.DetachSession(ctx) // it never fails
		}
		hangUp(ctx, client)
	}()
	open := f.Intake.Metrics.FeedConnections.WithLabelValues(f.Name)
	open.Inc()
	defer open.Dec()
	if resumed, err := s.resume(ctx); err != nil {
		return err
	} else if !resumed {
		if err := s.subscribe(ctx); err != nil {
			return err
		}
	}
	return s.receive(ctx)
}

func (s *session) subscribe(ctx context.Context) error {
	interval := min(max(s.every, 50*time.Millisecond), time.Second)
	created, err := call[*ua.CreateSubscriptionResponse](ctx, s.client, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: float64(interval.Milliseconds()), PublishingEnabled: true, MaxNotificationsPerPublish: mostPublished,
		RequestedLifetimeCount: uint32(subscriptionLife / interval), RequestedMaxKeepAliveCount: uint32(keepAlive / interval),
	})
	if err != nil {
		return fmt.Errorf("it refused a subscription: %w", err)
	}
	s.subscription, s.taken = 0, 0
	all := make([]int, len(s.nodes))
	for at := range all {
		all[at] = at
	}
	if err := s.monitor(ctx, created.SubscriptionID, all); err != nil {
		return err
	} else if err := s.recoverFromHistory(ctx); err != nil {
		return err
	}
	s.subscription = created.SubscriptionID
	return nil
}

// monitor adds some nodes to a subscription, and notes those that the server refuses.
func (s *session) monitor(ctx context.Context, subscription uint32, places []int) error {
	refuse := func(at int, cause string) {
		s.unmonitored = append(s.unmonitored, at)
		s.Change(at, time.Time{}, func(status *ingest.ItemStatus) {
			status.Connected, status.Problem = false, "cannot be subscribed to: "+cause
		})
	}
	s.unmonitored = nil
	places = slices.DeleteFunc(places, func(at int) bool {
		expanded, err := ua.ParseExpandedNodeID(s.nodes[at].Name, s.client.Namespaces())
		if s.nodes[at].id = nil; err != nil {
			refuse(at, "the server has no such namespace")
			return true
		}
		s.nodes[at].id = ua.NewNodeIDFromExpandedNodeID(expanded)
		return false
	})
	for some := range slices.Chunk(places, mostAtOnce) {
		request := &ua.CreateMonitoredItemsRequest{SubscriptionID: subscription, TimestampsToReturn: ua.TimestampsToReturnBoth}
		for _, at := range some {
			wanted := opcua.NewMonitoredItemCreateRequestWithDefaults(s.nodes[at].id, ua.AttributeIDValue, uint32(at))
			wanted.RequestedParameters.SamplingInterval, wanted.RequestedParameters.QueueSize = float64(s.every)/float64(time.Millisecond), queueLength
			request.ItemsToCreate = append(request.ItemsToCreate, wanted)
		}
		units, err := unitsOf(ctx, s.client, s.idsOf(some))
		if err != nil {
			return err
		}
		response, err := call[*ua.CreateMonitoredItemsResponse](ctx, s.client, request)
		if err != nil || len(response.Results) != len(some) {
			return cmp.Or(err, errMiscounted)
		}
		for i, at := range some {
			if s.nodes[at].unit, s.nodes[at].first = units[i], true; qualityOf(response.Results[i].StatusCode) == bad {
				refuse(at, nameOf(response.Results[i].StatusCode))
			}
		}
	}
	return nil
}

func (s *session) idsOf(places []int) (ids []*ua.NodeID) {
	for _, at := range places {
		ids = append(ids, s.nodes[at].id)
	}
	return ids
}

// receive takes the subscription's messages until the connection fails. Each request acknowledges the message before.
func (s *session) receive(ctx context.Context) error {
	const retryEvery = 5 * time.Second
	acknowledged := []*ua.SubscriptionAcknowledgement{}
	for retried := time.Now(); ; {
		response, err := call[*ua.PublishResponse](ctx, s.client, &ua.PublishRequest{SubscriptionAcknowledgements: acknowledged})
		if errors.Is(err, ua.StatusBadNoSubscription) {
			s.subscription = 0
		}
		if err != nil {
			return err
		} else if err := s.takeInOrder(ctx, response.NotificationMessage, response.AvailableSequenceNumbers); err != nil {
			return err
		}
		acknowledged, s.silent = acknowledged[:0], 0
		for _, number := range response.AvailableSequenceNumbers {
			if !follows(number, s.taken) {
				acknowledged = append(acknowledged, &ua.SubscriptionAcknowledgement{SubscriptionID: s.subscription, SequenceNumber: number})
			}
		}
		if len(s.unmonitored) > 0 && time.Since(retried) > retryEvery { // a PLC that is starting lacks its nodes for a while
			if err := cmp.Or(s.client.UpdateNamespaces(ctx), s.monitor(ctx, s.subscription, s.unmonitored)); err != nil {
				return err
			}
			retried = time.Now()
		}
		s.Health.Report("feed "+s.Name, s.Problem())
	}
}

var errEnded = errors.New("it has ended the subscription")

// take stores the values of one message.
func (s *session) take(ctx context.Context, message *ua.NotificationMessage) error {
	now, bytes := time.Now(), 0
	for _, data := range message.NotificationData {
		switch news := data.Value.(type) {
		case *ua.StatusChangeNotification:
			s.subscription = 0
			return fmt.Errorf("%w, with the status %s", errEnded, nameOf(news.Status))
		case *ua.DataChangeNotification:
			for _, changed := range news.MonitoredItems {
				if at := int(changed.ClientHandle); at < len(s.nodes) && changed.Value != nil {
					bytes += s.store(ctx, at, changed.Value, now)
				}
			}
		}
	}
	s.taken = message.SequenceNumber
	s.Intake.Metrics.FeedBytes.WithLabelValues(s.Name).Add(float64(bytes))
	return nil
}

// store returns about how many bytes the value has.
func (s *session) store(ctx context.Context, at int, value *ua.DataValue, now time.Time) int {
	n := &s.nodes[at]
	if value.Status&overflowBits == overflowBits {
		s.Intake.Lose(s.Name, ingest.ServerOverflow, 1)
	}
	reading := readingOf(n.Item, value)
	reading.Unit, reading.MayRepeat, n.first = n.unit, n.first, false
	problem := n.UnitProblem(n.unit)
	if reading.Time == 0 || reading.Time > n.recovered { // the history and the new subscription overlap
		n.last, n.recovered = reading.Time, 0
		if refused := s.writer.Store(ctx, &n.Source, &reading, now); refused != "" {
			problem = "is a dead letter: " + refused
		}
	}
	s.Change(at, now, func(status *ingest.ItemStatus) {
		status.Connected, status.Severity, status.Unit, status.Problem = true, reading.Mark.Name, n.unit, problem
	})
	return len(reading.Content)
}
