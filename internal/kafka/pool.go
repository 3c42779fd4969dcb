package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Each of the first producers has connections of its own, so that a topic that stalls holds up no other.
	mostOwnClients = 32
	// The rest share a few, since neither a daemon nor a broker has room for thousands.
	sharedClients = 16
)

// clientPool lends clients to producers. Its zero value is ready for use.
type clientPool struct {
	mu     sync.Mutex
	own    int
	shared [sharedClients]*kgo.Client
	next   int
}

// lend returns a client, and how to give it back. Alone asks for one that nobody else uses, however many there are.
func (p *clientPool) lend(options *Options, alone bool) (client *kgo.Client, giveBack func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !alone && p.own >= mostOwnClients {
		p.next = (p.next + 1) % sharedClients
		if p.shared[p.next] == nil {
			p.shared[p.next], err = options.newClient()
		}
		return p.shared[p.next], func() {}, err
	}
	if client, err = options.newClient(); err != nil {
		return nil, nil, err
	}
	p.own++
	return client, sync.OnceFunc(func() {
		client.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.own--
	}), nil
}

func (p *clientPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, client := range p.shared {
		if client != nil {
			client.Close()
		}
	}
}
