package epicsfeed

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"
)

// Network says where PVs are searched for. An address without a port has Port.
type Network struct {
	Addresses, NameServers []string
	// Broadcast adds the broadcast address of each interface.
	Broadcast bool
	Port      int
	// Silence is how long a server may say nothing before it is asked whether it is there.
	Silence time.Duration
}

// FromEnvironment reads the EPICS_CA_* variables, or those of PVAccess.
func FromEnvironment(pvAccess bool) (n Network, err error) {
	prefix, portName, usualPort := "EPICS_CA_", "EPICS_CA_SERVER_PORT", "5064"
	if pvAccess {
		prefix, portName, usualPort = "EPICS_PVA_", "EPICS_PVA_BROADCAST_PORT", "5076"
	} else {
		n.NameServers = strings.Fields(os.Getenv("EPICS_CA_NAME_SERVERS"))
	}
	n.Addresses, n.Broadcast = strings.Fields(os.Getenv(prefix+"ADDR_LIST")), !strings.EqualFold(os.Getenv(prefix+"AUTO_ADDR_LIST"), "no")
	port, timeout := cmp.Or(os.Getenv(portName), usualPort), cmp.Or(os.Getenv(prefix+"CONN_TMO"), "30")
	if n.Port, err = strconv.Atoi(port); err != nil || n.Port < 1 || n.Port > 65535 {
		return n, fmt.Errorf("%s is %q, which is no port", portName, port)
	}
	if n.Silence, err = time.ParseDuration(timeout + "s"); err != nil || n.Silence < 100*time.Millisecond {
		return n, fmt.Errorf("%sCONN_TMO is %q, and not 0.1 seconds or more", prefix, timeout)
	}
	return n, nil
}

// isBroadcast goes by the usual sizes of subnets. A wrong guess costs only a search that is passed on, or that is not.
func isBroadcast(address netip.Addr) bool { return address.IsMulticast() || address.As16()[15] == 255 }

func (n *Network) withPort(address string) string {
	if strings.Contains(address, ":") {
		return address
	}
	return net.JoinHostPort(address, strconv.Itoa(n.Port))
}

// destinations returns the addresses that can be worked out now, and why another cannot.
func (n *Network) destinations(ctx context.Context) (found []netip.AddrPort, failure error) {
	for _, address := range n.Addresses {
		host, port, _ := net.SplitHostPort(n.withPort(address))
		hosts, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			failure = fmt.Errorf("cannot search at %q: %w", address, cmp.Or(err, portErr))
		} else {
			found = append(found, netip.AddrPortFrom(hosts[0].Unmap(), uint16(number)))
		}
	}
	if !n.Broadcast {
		return found, failure
	}
	own, err := net.InterfaceAddrs()
	for _, address := range own {
		if subnet, ok := address.(*net.IPNet); ok && subnet.IP.To4() != nil {
			broadcast, mask := [4]byte(subnet.IP.To4()), subnet.Mask[len(subnet.Mask)-4:]
			for i := range broadcast {
				broadcast[i] |= ^mask[i]
			}
			found = append(found, netip.AddrPortFrom(netip.AddrFrom4(broadcast), uint16(n.Port)))
		}
	}
	return found, cmp.Or(failure, err)
}
