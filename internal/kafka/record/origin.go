package record

// Formats of a sender's bytes that can be read again.
const (
	LineProtocolFormat = "line_protocol"
	JSONFormat         = "json"
	ValueFormat        = "value"
	CloudEventFormat   = "cloudevent"
	// DeliveryFormat is an event for the subscription that Target names.
	DeliveryFormat = "delivery"
)

// Formats lists all of those formats.
var Formats = []string{LineProtocolFormat, JSONFormat, ValueFormat, CloudEventFormat, DeliveryFormat}

// HTTPFeed is the name that input sent to a route has in metrics and dead letters.
const HTTPFeed = "http"

// Origin is where and when some input arrived, and all that is needed to read it again.
type Origin struct {
	Feed    string `json:"feed"`
	Arrival int64  `json:"arrival"`
	// Sender is the principal that called a route. It is empty for other feeds.
	Sender string `json:"sender,omitempty"`
	Format string `json:"format,omitempty"`
	// Precision is the unit of line protocol's times, in nanoseconds.
	Precision int64 `json:"precision,omitempty"`
	// Target is the topic that a route named, for formats that do not name their own.
	Target string `json:"target,omitempty"`
	// Field names the field that a bare value belongs to, if that is not the first field.
	Field string `json:"field,omitempty"`
	// Tags holds the names and values that an MQTT topic gives every sample, encoded as a URL's query.
	Tags string `json:"tags,omitempty"`
	// Version is that of the samples, if they were sent to replace others.
	Version string `json:"version,omitempty"`
}
