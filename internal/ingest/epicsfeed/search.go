package epicsfeed

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// A PV is searched for ever less often, so that a name that nobody has does not load the network.
	firstSearch, slowestSearch = 100 * time.Millisecond, 5 * time.Second
	searchSize, mostSearches   = 1024, 32 // the bytes of a datagram, and the datagrams of a round
)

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
	replyPort := socket.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	f.running.Go(func() { f.readAnswers(ctx, socket) })
	for more := true; more; more = sleep.For(ctx, firstSearch) {
		searches := f.dueSearches()
		if len(searches) == 0 {
			continue
		}
		destinations, failure := f.destinations(ctx)
		for _, names := range searches {
			for _, destination := range destinations {
				_, err := socket.WriteToUDPAddrPort(f.protocol.searching(names, replyPort, !isBroadcast(destination.Addr())), destination)
				failure = cmp.Or(failure, err)
			}
			f.mu.Lock()
			for _, server := range f.NameServers {
				f.circuitTo(ctx, f.withPort(server)).offer(f.protocol.searching(names, 0, true))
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

// dueSearches returns, for each datagram, the names to search for by their ids.
func (f *Feed) dueSearches() (datagrams []map[uint32]string) {
	const overhead = 24
	room := 0
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for id, c := range f.channels {
		if c.circuit != nil || c.searchAt.After(now) {
			continue
		}
		if len(c.Name)+overhead > room {
			if len(datagrams) == mostSearches {
				break
			}
			datagrams, room = append(datagrams, map[uint32]string{}), searchSize-2*overhead
		}
		datagrams[len(datagrams)-1][uint32(id)], room = c.Name, room-len(c.Name)-overhead
		c.searchInterval = min(max(2*c.searchInterval, firstSearch), slowestSearch)
		c.searchAt = now.Add(c.searchInterval)
	}
	return datagrams
}

func (f *Feed) readAnswers(ctx context.Context, socket *net.UDPConn) {
	datagram := make([]byte, 64<<10)
	for {
		n, source, err := socket.ReadFromUDPAddrPort(datagram)
		if err != nil && !sleep.For(ctx, firstSearch) {
			return
		}
		f.protocol.answers(datagram[:max(n, 0)], source.Addr().Unmap(), func(id uint32, server netip.AddrPort) {
			if f.describe == nil || server.Addr() == source.Addr().Unmap() { // browsing follows no name server to another host
				f.found(ctx, id, server)
			}
		})
	}
}

// found takes an answer to a search. The first server to give one gets the PV.
func (f *Feed) found(ctx context.Context, id uint32, server netip.AddrPort) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if int(id) < len(f.channels) && f.channels[id].circuit == nil {
		c := f.channels[id]
		c.circuit = f.circuitTo(ctx, server.String())
		c.circuit.open(id, c.Name)
	}
}
