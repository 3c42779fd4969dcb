package config

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/mqttfeed"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

const linePayload = "line_protocol"

func (r *feedReader) readMQTT(n *node, known settings) ingest.FeedSpec {
	options, files, secure := &mqttfeed.Spec{}, &ClientTLS{}, false
	host, _ := os.Hostname() // without it, the feed's name alone tells clients apart
	options.ClientID, options.KeepAlive, options.SessionExpiry = "ingestd-"+host+"-"+r.feed.Name, 30*time.Second, 7*24*time.Hour
	maps.Copy(known, settings{
		"broker":    parsed(&options.Broker, func(text string) (address string, err error) { return parseBroker(text, &secure) }),
		"client_id": text(&options.ClientID), "user": text(&options.User), "password": text(&options.Password),
		"tls":        func(n *node) { files.read(n) },
		"keep_alive": duration(&options.KeepAlive, time.Second), "session_expiry": duration(&options.SessionExpiry, time.Second),
		"version": oneOf(&options.Version, mqttfeed.Version5, mqttfeed.Version3), "subscriptions": later, "shots": later,
	})
	if !n.read(known, append([]string{"broker"}, unlessTiming(n, "subscriptions")...)...) {
		return options
	}
	if secure {
		options.TLS = files
	}
	options.KeepAlive = min(options.KeepAlive, math.MaxUint16*time.Second)
	var items []*node
	if list := n.child("subscriptions"); list != nil {
		items = list.items()
	}
	if n.child("tls") != nil && !secure {
		n.at("tls").fail("it needs a broker that starts with mqtts://")
	} else if len(items) == 0 && n.child("shots") == nil {
		n.at("subscriptions").fail("give at least one subscription")
	}
	for _, item := range items {
		s := r.readSubscription(item)
		if at := slices.IndexFunc(options.Subscriptions, func(other mqttfeed.Subscription) bool { return s.Filter != nil && other.Filter.Overlaps(s.Filter) }); at >= 0 {
			item.fail("a message could match both this filter and that on line %d, and would come twice", items[at].line)
		}
		options.Subscriptions = append(options.Subscriptions, s)
	}
	options.Shots = r.readTiming(n, func(topic string) error {
		filter, err := mqttfeed.ParseFilter(topic)
		if err != nil || strings.ContainsAny(topic, "+#{") {
			return errors.New("expected one MQTT topic, with no wildcard")
		} else if slices.ContainsFunc(options.Subscriptions, func(s mqttfeed.Subscription) bool { return s.Filter != nil && s.Filter.Overlaps(filter) }) {
			return errors.New("a subscription of this feed matches it too, so its messages would come twice: hear of shots in a feed of their own")
		}
		return nil
	})
	return options
}

// parseBroker does not quote the text, which may hold a password.
func parseBroker(text string, secure *bool) (address string, err error) {
	parsed, err := url.Parse(text)
	ports := map[string]string{"mqtt": "1883", "tcp": "1883", "mqtts": "8883"}
	if err != nil || ports[parsed.Scheme] == "" || parsed.Hostname() == "" || parsed.User != nil {
		return "", errors.New("expected mqtt://HOST:PORT or mqtts://HOST:PORT, with user and password as settings of their own")
	}
	*secure = parsed.Scheme == "mqtts"
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), ports[parsed.Scheme])), nil
}

func (r *feedReader) readSubscription(n *node) (s mqttfeed.Subscription) {
	payload, tags := "", map[string]string{}
	tag := func(name string) setter {
		return func(n *node) {
			var template string
			text(&template)(n)
			tags[name] = template
		}
	}
	if !n.read(settings{
		"filter": parsed(&s.Filter, mqttfeed.ParseFilter), "payload": oneOf(&payload, "number", "json", linePayload),
		"topic": text(&s.Topic), "field": text(&s.Field), "precision": parsed(&s.Precision, lineproto.ParsePrecision), "key": tag(ingest.KeyTag),
		"labels": func(n *node) {
			for _, label := range n.entries() {
				tag(label.name)(label)
			}
		},
	}, "filter", "payload") {
		return s
	}
	s.Format, s.Tags = map[string]string{"number": record.ValueFormat, "json": record.JSONFormat, linePayload: record.LineProtocolFormat}[payload], tags
	named, used := mqttfeed.Names(s.Filter...), mqttfeed.Names(append(slices.Collect(maps.Values(tags)), s.Topic, s.Field)...)
	for _, name := range used {
		if !slices.Contains(named, name) {
			n.fail("the filter has no segment {%s}%s", name, suggest.Hint(name, named))
		}
	}
	for _, name := range named {
		if !slices.Contains(used, name) {
			tags[name] = "{" + name + "}"
		}
	}
	switch {
	case (payload == linePayload) != (s.Topic == ""):
		n.at("topic").fail("a payload of number or json needs a topic, and one of line_protocol takes none, because each line names its own")
	case s.Field != "" && payload != "number", s.Precision != 0 && payload == "number":
		n.fail("field applies only to the payload number, and precision only to the others")
	case s.Topic != "" && len(mqttfeed.Names(s.Topic)) == 0:
		var topic *topology.Topic
		r.topic(&topic)(n.child("topic"))
		if topic != nil {
			checkSubscription(n, &s, topic)
		}
	}
	return s
}

func checkSubscription(n *node, s *mqttfeed.Subscription, topic *topology.Topic) {
	if !topic.Fed() {
		n.at("topic").fail("%s takes no samples", topic.Name)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tags)) {
		if name != ingest.KeyTag && !topic.Identifies(name) {
			n.fail("%s is not the key or a label of %s%s; + matches a segment without naming it", name, topic.Name, suggest.Hint(name, append([]string{topic.Key}, topic.Labels...)))
		}
	}
	switch {
	case s.Format != record.ValueFormat:
	case s.Tags[ingest.KeyTag]+s.Tags[topic.Key] == "" && !topic.ShotKeyed():
		n.fail("a number needs its key: name a segment {%s}, or give key", topic.Key)
	case len(mqttfeed.Names(s.Field)) == 0 && topic.FieldIndex(s.Field) < 0 && (s.Field != "" || len(topic.Fields) > 1):
		n.at("field").fail("give one of the fields of %s as field: %q", topic.Name, topic.FieldNames())
	}
}
