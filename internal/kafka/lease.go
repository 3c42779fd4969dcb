package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

// leaseTimeout is the least session timeout that a broker takes by default.
const leaseTimeout = 6 * time.Second

// These errors say why a lease is not held.
var (
	ErrStandingBy = errors.New("another member of its group is in charge")
	ErrNoLease    = errors.New("its Kafka user may not join its consumer group")
	errNotJoined  = errors.New("it has not joined its consumer group")
)

// Lease puts one member of a consumer group in charge of a topic, until it leaves or falls silent. It reads no records.
// A member that comes back under its name keeps its place, and fences the process that had it.
type Lease struct {
	client                 *kgo.Client
	group, topic, instance string

	mu       sync.Mutex
	standing error
	changed  chan struct{}
}

// Lease joins a group in the background. The caller must Leave.
func (c *Cluster) Lease(group, topic, instance string) (l *Lease, err error) {
	l = &Lease{group: group, topic: topic, instance: instance, standing: errNotJoined, changed: make(chan struct{})}
	l.client, err = c.options.newClient(
		kgo.ConsumerGroup(group), kgo.InstanceID(instance), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.SessionTimeout(leaseTimeout), kgo.HeartbeatInterval(500*time.Millisecond), kgo.RebalanceTimeout(leaseTimeout),
		kgo.MetadataMaxAge(2*time.Second), kgo.WithHooks(l),
		kgo.OnPartitionsAssigned(func(_ context.Context, client *kgo.Client, added map[string][]int32) {
			client.PauseFetchTopics(topic)
			if len(added[topic]) > 0 {
				l.stand(nil)
			} else if l.Standing() != nil {
				l.stand(ErrStandingBy)
			}
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
			if len(taken[topic]) > 0 {
				l.stand(errNotJoined)
			}
		}),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) {
			if !errors.Is(l.Standing(), ErrNoLease) {
				l.stand(errNotJoined)
			}
		}),
	)
	return l, err
}

// OnGroupManageError is a hook of franz-go's.
func (l *Lease) OnGroupManageError(err error) {
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		l.stand(ErrNoLease)
	} else {
		l.stand(fmt.Errorf("%w: %w", errNotJoined, err))
	}
}

func (l *Lease) stand(standing error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.changed)
	l.standing, l.changed = standing, make(chan struct{})
}

// Standing returns nil if the lease was held when Kafka was last heard from.
func (l *Lease) Standing() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.standing
}

// Await is Standing, but waits for a member that is still joining.
func (l *Lease) Await(ctx context.Context) error {
	for {
		l.mu.Lock()
		standing, changed := l.standing, l.changed
		l.mu.Unlock()
		if !errors.Is(standing, errNotJoined) {
			return standing
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return standing
		}
	}
}

// Confirm asks Kafka whether the lease is held now. A member that was paused for too long has been fenced, whatever it believes.
func (l *Lease) Confirm(ctx context.Context) error {
	for {
		if err := l.Await(ctx); err != nil {
			return err
		}
		beat := kmsg.NewPtrHeartbeatRequest()
		beat.Group, beat.InstanceID = l.group, &l.instance
		beat.MemberID, beat.Generation = l.client.GroupMetadata()
		answer, err := beat.RequestWith(ctx, l.client)
		if err == nil {
			err = kerr.ErrorForCode(answer.ErrorCode)
		}
		if err == nil {
			return l.Standing()
		} else if !sleep.For(ctx, resendAfter) { // the member may be about to join again
			return fmt.Errorf("%w: %w", errNotJoined, err)
		}
	}
}

// Leave hands over to another member at once, and waits at most a second for Kafka.
func (l *Lease) Leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	left := make(chan struct{})
	go func() {
		defer close(left)
		defer l.client.Close()
		_ = l.client.LeaveGroupContext(ctx) // which for a member with a name only stops its heartbeats
		leave := kmsg.NewPtrLeaveGroupRequest()
		leave.Group, leave.Members = l.group, []kmsg.LeaveGroupRequestMember{{InstanceID: &l.instance}}
		_, _ = leave.RequestWith(ctx, l.client) // otherwise its session times out
	}()
	select {
	case <-left:
	case <-ctx.Done():
	}
}
