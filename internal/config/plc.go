package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"regexp"
	"time"

	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/ingest/modbusfeed"
	"github.com/ingestd/ingestd/internal/ingest/opcuafeed"
	"github.com/ingestd/ingestd/internal/topology"
)

func (r *feedReader) readModbus(n *node, known settings) ingest.FeedSpec {
	const lastDevice = 255
	spec, device := &modbusfeed.Spec{Every: time.Second, Timeout: time.Second}, 1
	items := &itemReader{feedReader: r, kind: "register"}
	maps.Copy(known, settings{
		"dial": parsed(&spec.Address, parseModbusAddress), "topic": r.topic(&items.feedTopic), "device": integer(&device, 0, lastDevice),
		"every": duration(&spec.Every, time.Millisecond), "timeout": duration(&spec.Timeout, time.Millisecond), "registers": later,
	})
	if !n.read(known, "dial", "registers") {
		return spec
	}
	items.readAll(n, "registers", func(n *node) bool {
		read := modbusfeed.Register{Device: device, Bit: -1, Slope: 1}
		valid := items.readItem(n, &read.Item, settings{
			"device": integer(&read.Device, 0, lastDevice), "table": oneOf(&read.Table, modbusfeed.Tables...), "address": integer(&read.Address, 0, math.MaxUint16),
			"type": parsed(&read.Format, modbusfeed.ParseFormat), "swap_words": truth(&read.SwapWords), "bit": integer(&read.Bit, 0, 63), "unit": text(&read.Unit),
			"slope": number(&read.Slope, -math.MaxFloat64, math.MaxFloat64), "intercept": number(&read.Intercept, -math.MaxFloat64, math.MaxFloat64),
		}, "table", "address") && n.check(checkRegister(&read))
		read.Name = fmt.Sprintf("%s (%s %d)", read.Key, read.Table, read.Address)
		spec.Registers = append(spec.Registers, read)
		return valid
	})
	return spec
}

func parseModbusAddress(text string) (string, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "tcp" || address.Hostname() == "" {
		return "", errors.New("expected tcp://HOST:PORT")
	}
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "502")), nil
}

func checkRegister(r *modbusfeed.Register) error {
	typed, scaled := r.Format.Type != 0, r.Slope != 1 || r.Intercept != 0
	if !typed && r.Bit >= 0 && !r.HasBits() {
		r.Format.Type = topology.Uint16
	}
	switch {
	case r.Key == "" && !r.Topic.ShotKeyed():
		return errors.New("key is missing")
	case r.HasBits() && (typed || scaled || r.SwapWords || r.Bit >= 0):
		return fmt.Errorf("the table %s has single bits, so leave out type, swap_words, bit, slope and intercept", r.Table)
	case !r.HasBits() && r.Format.Type == 0:
		return errors.New("type is missing, such as int16 or float32be: a device does not say what its words mean")
	case r.Address+r.Length() > math.MaxUint16+1:
		return errors.New("the value would end past the last address, which is 65535")
	case r.Bit >= 0 && (scaled || r.Format.Type.Float() || r.Bit >= 16*r.Length()):
		return errors.New("bit is one of an integer's own, counted from 0, and is not scaled")
	case r.Slope == 0 || scaled && r.Topic.Counts:
		return errors.New("a slope is not 0, and a scaled value needs a topic with fields")
	case len(r.Field.Shape) > 0 || !r.Field.Type.Numeric() && (r.Field.Type != topology.Bool || !r.HasBits() && r.Bit < 0):
		return fmt.Errorf("the field %s cannot hold this value: a number needs a numeric one, and a bit also takes a bool", r.Field.Name)
	case r.UnitProblem(r.Unit) != "":
		return fmt.Errorf("the field %s is declared in %q: convert to that with slope", r.Field.Name, r.Field.Unit)
	}
	return nil
}

// ValidateOPCUAURL does not quote the text, which may hold a password.
func ValidateOPCUAURL(text string) error {
	if address, err := url.Parse(text); err != nil || address.Scheme != "opc.tcp" || address.Hostname() == "" || address.User != nil {
		return errors.New("expected opc.tcp://HOST:PORT, with user and password as settings of their own")
	}
	return nil
}

var nodeID = regexp.MustCompile(`^(ns=\d+;|nsu=[^;]+;)?(i=\d+|[sgb]=.+)$`)

func (r *feedReader) readOPCUA(n *node, known settings) ingest.FeedSpec {
	spec := &opcuafeed.Spec{Every: 100 * time.Millisecond}
	items := &itemReader{feedReader: r, kind: "node", mark: opcuafeed.QualityColumn}
	maps.Copy(known, settings{
		"url": checked(&spec.URL, ValidateOPCUAURL), "topic": r.topic(&items.feedTopic), "every": duration(&spec.Every, 0), "nodes": later,
		"security": oneOf(&spec.Security, opcuafeed.NoSecurity, opcuafeed.Sign, opcuafeed.Encrypt), "cert": path(&spec.Cert), "key": path(&spec.Key), "server_cert": path(&spec.Trusted),
		"user": text(&spec.User), "password": text(&spec.Password), "user_cert": path(&spec.UserCert), "user_key": path(&spec.UserKey),
	})
	if !n.read(known, "url", "nodes") || !n.check(settleSecurity(&spec.Server)) {
		return spec
	}
	items.readAll(n, "nodes", func(n *node) bool {
		var read item.Item
		valid := items.readItem(n, &read, settings{"node": checked(&read.Name, func(name string) error {
			if !nodeID.MatchString(name) {
				return errors.New("expected a node's id, such as ns=2;s=T1 or ns=3;i=1001: `ingestd browse` lists them")
			}
			return nil
		})}, "node")
		spec.Nodes = append(spec.Nodes, read)
		return valid
	})
	return spec
}

// settleSecurity encrypts a session that has anything to protect, unless it is told otherwise.
func settleSecurity(s *opcuafeed.Server) error {
	certificates := s.Cert + s.Key + s.Trusted + s.UserCert + s.UserKey
	if s.Security == "" && certificates+s.User == "" {
		s.Security = opcuafeed.NoSecurity
	}
	switch s.Security = cmp.Or(s.Security, opcuafeed.Encrypt); {
	case s.Security == opcuafeed.NoSecurity && certificates != "":
		return errors.New("with the security none, no certificate is used or checked: leave out one or the other")
	case s.Security != opcuafeed.NoSecurity && (s.Cert == "" || s.Key == "" || s.Trusted == ""):
		return errors.New("a signed or encrypted session needs cert, key and server_cert. To send a password to a server that is not checked, give security: none")
	case s.User != "" && s.UserCert != "", s.User == "" && s.Password != "", (s.UserCert == "") != (s.UserKey == ""):
		return errors.New("give a user with a password, or a user_cert with a user_key")
	}
	return s.Check()
}
