package epicsfeed

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/wire/ca"
)

const (
	// A PV is searched for ever less often, so that a name that nobody has does not load the network.
	firstSearch, slowestSearch = 100 * time.Millisecond, 5 * time.Second
	searchSize, mostSearches   = 1024, 32 // the bytes of a datagram, and the datagrams of a round
)

var greeting = ca.Message{Command: ca.Version, Count: ca.MinorVersion}

// search asks for the PVs that have no server, until ctx ends.
func (f *Feed) search(ctx context.Context) {
	subject := "search of feed " + f.name
	defer f.health.Report(subject, nil)
	socket, err := f.openSearch()
	for ; err != nil; socket, err = f.openSearch() {
		f.health.Report(subject, err)
		if !sleep.For(ctx, time.Second) {
			return
		}
	}
	defer socket.Close()
	f.running.Go(func() { f.readAnswers(ctx, socket) })
	for more := true; more; more = sleep.For(ctx, firstSearch) {
		searches := f.dueSearches()
		if len(searches) == 0 {
			continue
		}
		destinations, failure := f.destinations(ctx)
		for _, datagram := range searches {
			for _, destination := range destinations {
				_, err := socket.WriteToUDPAddrPort(append(greeting.Append(nil), datagram...), destination)
				failure = cmp.Or(failure, err)
			}
			f.mu.Lock()
			for _, server := range f.NameServers {
				f.circuitTo(ctx, f.withPort(server)).offer(datagram)
			}
			f.mu.Unlock()
		}
		f.health.Report(subject, failure)
	}
}

// openSearch stays on loopback if all that it searches is there.
func (f *Feed) openSearch() (*net.UDPConn, error) {
	local := &net.UDPAddr{}
	if !f.Broadcast && !slices.ContainsFunc(f.Addresses, func(address string) bool {
		parsed, _ := netip.ParseAddrPort(f.withPort(address))
		return !parsed.Addr().IsLoopback()
	}) {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	return net.ListenUDP("udp4", local)
}

func (f *Feed) dueSearches() (datagrams [][]byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for id, c := range f.channels {
		if c.circuit != nil || c.searchAt.After(now) {
			continue
		}
		if last := len(datagrams) - 1; last < 0 || len(datagrams[last])+len(c.Name) > searchSize-40 {
			if len(datagrams) == mostSearches {
				break
			}
			datagrams = append(datagrams, nil)
		}
		datagrams[len(datagrams)-1] = ca.Searching(c.Name, uint32(id)).Append(datagrams[len(datagrams)-1])
		c.searchInterval = min(max(2*c.searchInterval, firstSearch), slowestSearch)
		c.searchAt = now.Add(c.searchInterval)
	}
	return datagrams
}

func (f *Feed) readAnswers(ctx context.Context, socket *net.UDPConn) {
	datagram := make([]byte, 64<<10)
	var m ca.Message
	for {
		n, source, err := socket.ReadFromUDPAddrPort(datagram)
		if err != nil && !sleep.For(ctx, firstSearch) {
			return
		}
		for messages := bytes.NewReader(datagram[:max(n, 0)]); m.Read(messages) == nil; {
			if m.Command == ca.Search {
				f.found(ctx, &m, source.Addr().Unmap())
			}
		}
	}
}

// found takes an answer to a search. The first server to give one gets the PV.
func (f *Feed) found(ctx context.Context, answer *ca.Message, server netip.Addr) {
	if answer.First != math.MaxUint32 && answer.First != 0 { // a name server answers for another
		server = netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, answer.First)))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if id := int(answer.Second); id < len(f.channels) && f.channels[id].circuit == nil {
		c := f.channels[id]
		c.circuit = f.circuitTo(ctx, netip.AddrPortFrom(server, answer.Type).String())
		c.circuit.send(ca.Message{Command: ca.CreateChannel, First: answer.Second, Second: ca.MinorVersion, Payload: ca.Text(c.Name)})
	}
}
