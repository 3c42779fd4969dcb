package socket

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"time"
)

const handshakeTimeout, mostHandshakes = 10 * time.Second, 256

// Guard limits who may connect to a listener. The zero value lets anyone connect.
type Guard struct {
	Sources []netip.Prefix
	TLS     *tls.Config
}

func (g *Guard) checkAddress(source netip.Addr) error {
	source = source.Unmap().WithZone("")
	if len(g.Sources) > 0 && !slices.ContainsFunc(g.Sources, func(allowed netip.Prefix) bool { return allowed.Contains(source) }) {
		return fmt.Errorf("%s is not among the addresses under allow", source)
	}
	return nil
}

// secure shakes hands before the connection is anyone else's, since a flush's interruption would break that off.
func (g *Guard) secure(ctx context.Context, conn net.Conn) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	secured := tls.Server(conn, g.TLS)
	return secured, secured.HandshakeContext(ctx)
}

// A web page can have a browser send any bytes to a port on loopback, but only after a request line or a TLS greeting.
var requestLine = regexp.MustCompile(`\A(GET|POST|PUT|HEAD|OPTIONS) /`)

const greetingSize = 16

var errNotAFeed = errors.New("the sender speaks HTTP or TLS to a port for plain bytes, so nothing was stored: send requests to http.listen")

func fromBrowser(start []byte) bool {
	hello := len(start) == greetingSize && string(start[:3]) == "\x16\x03\x01" && string(start[5:7]) == "\x01\x00" && string(start[9:11]) == "\x03\x03"
	return hello || requestLine.Match(start)
}
