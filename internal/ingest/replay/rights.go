package replay

import (
	"cmp"
	"fmt"

	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/topology/access"
)

// permit returns why a letter may not be stored in a topic, or nil. A replay has the rights of the letter's sender, and not the operator's.
func (r *run) permit(letter *deadletter.Letter, topic *topology.Topic) error {
	principals := r.step.principals
	if principals == nil || letter.Sender == "" && letter.Feed != record.HTTPFeed {
		return nil // a feed of the config may write to every topic
	}
	name := cmp.Or(letter.Sender, r.request.Sender)
	if name == "" && r.request.Topic != nil && r.request.Topic.Name == topic.Name {
		return nil // its unknown sender had the right to this topic, or the request would have left no letter
	} else if name == "" {
		return fmt.Errorf("a letter for %s came over HTTP and does not name its sender: give --sender NAME to replay it with that principal's rights", topic.Name)
	}
	sender := principals.Named(name)
	switch {
	case sender == nil:
		return fmt.Errorf("its sender, %.256s, is no longer among the principals", name)
	case !sender.May(access.Write, topic):
		return fmt.Errorf("its sender, %s, may not write to %s", name, topic.Name)
	}
	return nil
}
