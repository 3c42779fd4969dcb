package ingesttest

import (
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gopcua/opcua/id"
	uaserver "github.com/gopcua/opcua/server"
	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uasc"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

// NewModbusDevice serves on loopback until the test ends, and returns its address. It answers each read of words with what a function gives:
// as many words, or else an exception's code.
func NewModbusDevice(t testing.TB, read func(device byte, first, count int) (words []uint16, exception byte)) string {
	return "tcp://" + server(t, func(conn net.Conn) {
		for request := make([]byte, 12); ; {
			if _, err := io.ReadFull(conn, request); err != nil {
				return
			}
			words, exception := read(request[6], int(be.Uint16(request[8:])), int(be.Uint16(request[10:])))
			body := []byte{request[6], request[7], byte(2 * len(words))}
			for _, word := range words {
				body = be.AppendUint16(body, word)
			}
			if exception != 0 {
				body = []byte{request[6], request[7] | 0x80, exception}
			}
			_, _ = conn.Write(append(be.AppendUint16(slices.Clone(request[:4]), uint16(len(body))), body...)) // if the client is gone, the next read says so
		}
	}).String()
}

// OPCUAServer has one subscription, whose first node gets the values that a test posts, each in a message of its own.
type OPCUAServer struct {
	URL string

	mu sync.Mutex
	// kept has the messages that are not acknowledged, and unsent the numbers of those that no client has been sent.
	kept   map[uint32]*ua.NotificationMessage
	unsent chan uint32
	last   uint32
}

func answerTo(request ua.Request) *ua.ResponseHeader {
	return &ua.ResponseHeader{Timestamp: time.Now(), RequestHandle: request.Header().RequestHandle, ServiceDiagnostics: &ua.DiagnosticInfo{}, AdditionalHeader: ua.NewExtensionObject(nil)}
}

// NewOPCUAServer serves until the test ends.
func NewOPCUAServer(t testing.TB) *OPCUAServer {
	s := &OPCUAServer{kept: map[uint32]*ua.NotificationMessage{}, unsent: make(chan uint32, 1000)}
	// The library cannot listen on a port that the system picks, and another test may take a free one first.
	Eventually(t, "the server listens", func() bool {
		free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		free.Close()
		return s.listen(t, free.Addr().(*net.TCPAddr).Port) == nil
	})
	return s
}

func (s *OPCUAServer) listen(t testing.TB, port int) error {
	inner := uaserver.New(uaserver.EndPoint("127.0.0.1", port), uaserver.EnableSecurity("None", ua.MessageSecurityModeNone), uaserver.EnableAuthMode(ua.UserTokenTypeAnonymous))
	for request, answer := range map[uint16]func(ua.Request) ua.Response{
		id.CreateSubscriptionRequest_Encoding_DefaultBinary: func(r ua.Request) ua.Response {
			return &ua.CreateSubscriptionResponse{ResponseHeader: answerTo(r), SubscriptionID: 1}
		},
		id.CreateMonitoredItemsRequest_Encoding_DefaultBinary: func(r ua.Request) ua.Response {
			return &ua.CreateMonitoredItemsResponse{ResponseHeader: answerTo(r), Results: []*ua.MonitoredItemCreateResult{{FilterResult: ua.NewExtensionObject(nil)}}}
		},
		id.TranslateBrowsePathsToNodeIDsRequest_Encoding_DefaultBinary: func(r ua.Request) ua.Response {
			return &ua.TranslateBrowsePathsToNodeIDsResponse{ResponseHeader: answerTo(r)}
		},
		id.RepublishRequest_Encoding_DefaultBinary: func(r ua.Request) ua.Response {
			s.mu.Lock()
			defer s.mu.Unlock()
			return &ua.RepublishResponse{ResponseHeader: answerTo(r), NotificationMessage: s.kept[r.(*ua.RepublishRequest).RetransmitSequenceNumber]}
		},
	} {
		inner.RegisterHandler(request, func(_ *uasc.SecureChannel, r ua.Request, _ uint32) (ua.Response, error) { return answer(r), nil })
	}
	inner.RegisterHandler(id.PublishRequest_Encoding_DefaultBinary, func(channel *uasc.SecureChannel, r ua.Request, number uint32) (ua.Response, error) {
		go func() { _ = channel.SendResponseWithContext(t.Context(), number, s.publish(r.(*ua.PublishRequest))) }() // the client may be gone
		return nil, nil
	})
	if err := inner.Start(t.Context()); err != nil {
		return err
	}
	t.Cleanup(func() { _ = inner.Close() }) // the test is over
	s.URL = inner.URLs()[0]
	return nil
}

func (s *OPCUAServer) publish(request *ua.PublishRequest) ua.Response {
	var number uint32
	select {
	case number = <-s.unsent:
	case <-time.After(time.Second):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range request.SubscriptionAcknowledgements {
		delete(s.kept, each.SequenceNumber)
	}
	message := s.kept[number]
	if message == nil {
		message = &ua.NotificationMessage{SequenceNumber: s.last + 1 - uint32(len(s.unsent)), PublishTime: time.Now()}
	}
	return &ua.PublishResponse{ResponseHeader: answerTo(request), SubscriptionID: 1, NotificationMessage: message, AvailableSequenceNumbers: slices.Collect(maps.Keys(s.kept))}
}

// Fate is what becomes of a message.
type Fate int

// A message that is Dropped on its way can be asked for again, and one that is Forgotten cannot.
const (
	Delivered Fate = iota
	Dropped
	Forgotten
)

// Post gives the node its next value.
func (s *OPCUAServer) Post(value any, status ua.StatusCode, fate Fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	news := &ua.DataValue{Value: ua.MustVariant(value), Status: status, SourceTimestamp: time.Unix(int64(s.last), 0)}
	news.UpdateMask()
	if fate != Forgotten {
		changes := &ua.DataChangeNotification{MonitoredItems: []*ua.MonitoredItemNotification{{Value: news}}}
		s.kept[s.last] = &ua.NotificationMessage{SequenceNumber: s.last, PublishTime: time.Now(), NotificationData: []*ua.ExtensionObject{ua.NewExtensionObject(changes)}}
	}
	if fate == Delivered {
		s.unsent <- s.last
	}
}
