package api_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

// call opens a plain connection, and sends the start of a request.
func (s *site) call(request string) net.Conn {
	conn, err := new(net.Dialer).DialContext(s.T.Context(), "tcp", strings.TrimPrefix(s.URL(), "http://"))
	testenv.Must(s.T, err)
	s.T.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, request)
	testenv.Must(s.T, err)
	return conn
}

func halfAPost(lines string) string {
	return fmt.Sprintf("POST /write HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n%s", 2*len(lines), lines)
}

func TestStalledUploadsHoldUpNobody(t *testing.T) {
	s := startSite(t, "limits: {memory: 128MiB, stall_time: 1h}\n")
	for range 100 {
		s.call(halfAPost(daemontest.Lines("coils", 0, 30_000)))
	}
	s.Write(daemontest.Lines("coils", 30_000, 60_000))
	s.ExpectValues("coils", 30_000, 60_000)
}

func TestAStalledUploadIsCutOffAndStoresNothing(t *testing.T) {
	s := startSite(t, "limits: {stall_time: 1s}\n")
	response, err := http.ReadResponse(bufio.NewReader(s.call(halfAPost(daemontest.Lines("coils", 0, 10)))), nil)
	testenv.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestTimeout {
		t.Errorf("got %s", response.Status)
	}
	s.ExpectValues("coils", 0, 0)
}

func TestAStalledReaderIsCutOffAndCannotTakeThatForTheEnd(t *testing.T) {
	s := startSite(t, "limits: {stall_time: 1s}\n")
	s.Write(daemontest.Lines("coils", 0, 300_000)) // more than the sockets' buffers hold, as JSON
	reader := s.call("GET /v1/samples/coils?format=jsonl HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
	_, err := reader.Read(make([]byte, 1))
	testenv.Must(t, err)
	s.Eventually("the read gives its memory back", func() bool { return s.Metric(`ingestd_memory_held_bytes{use="reads"}`) == 0 })
	if _, err := io.Copy(io.Discard, reader); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the answer ended with %v", err)
	}
}

func TestACallerAboveTheLimitIsToldToComeAgain(t *testing.T) {
	s := startSite(t, "limits: {connections: 4}\n")
	for range 4 {
		s.call(halfAPost("coils"))
	}
	response, err := http.ReadResponse(bufio.NewReader(s.call("")), nil)
	testenv.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusServiceUnavailable || response.Header.Get("Retry-After") == "" {
		t.Errorf("got %s with %v", response.Status, response.Header)
	}
}

func TestATableThatIsTooWideIsRefusedByItsLimit(t *testing.T) {
	s := startSite(t, "")
	post := func(columns int) daemontest.Answer {
		header := "time"
		for n := range columns - 1 {
			header += fmt.Sprint(",c", n)
		}
		table := header + "\n2025-03-01T12:00:00Z" + strings.Repeat(",1", columns-1) + "\n"
		return s.Try(http.MethodPost, "/v1/samples/coils?channel=*", table, "Content-Type", "text/csv")
	}
	expect(t, post(16_385), http.StatusBadRequest, "more than 16384 columns")
	expect(t, post(16_384), http.StatusNoContent, "")
	if stored := len(s.Column("coils", "value")); stored != 16_383 {
		t.Errorf("%d channels are stored", stored)
	}
}
