package api_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestATailShowsWhatIsNewInTheTopicsThatItsCallerMayRead(t *testing.T) {
	s := startSite(t, principals())
	s.Call(http.MethodPost, "/write", "coils,k=earlier value=0", bearer("sender")...)
	s.Call(http.MethodPost, "/v1/flush", "", bearer("operator")...)
	tail := s.open(http.MethodGet, "/v1/tail/m.>", "", bearer("narrow")...)
	defer tail.Body.Close()
	if topics := tail.Header.Get(api.TopicsHeader); topics != "2" {
		t.Errorf("the tail follows %s topics, and its caller may read 2", topics)
	}

	s.Token = "secret-sender"
	s.emit(event{})
	s.Call(http.MethodPost, "/v1/flush", "", bearer("operator")...)
	s.Write("coils,k=a value=7 5")
	line, err := bufio.NewReader(tail.Body).ReadString('\n')
	testenv.Must(t, err)
	for _, want := range []string{`"topic":"m.d.coils"`, `"k":"a"`, `"value":7`} {
		if !strings.Contains(line, want) {
			t.Errorf("the first line is %s, which lacks %s", line, want)
		}
	}
	s.Refused(http.MethodGet, "/v1/tail/m.d", "", http.StatusNotFound, `did you mean \"m.d.>\"`)
}

func TestATailEndsWhenAReloadTakesAwayItsRight(t *testing.T) {
	s := startSite(t, principals())
	s.Call(http.MethodPost, "/v1/flush", "", bearer("operator")...)
	tail := s.open(http.MethodGet, "/v1/tail/coils", "", bearer("analyst")...)
	defer tail.Body.Close()
	s.Configure(topics + principals("analyst"))
	s.Reload(t.Context())
	s.Call(http.MethodPost, "/write", "coils,k=a value=1", bearer("sender")...)

	shown, err := io.ReadAll(tail.Body)
	testenv.Must(t, err)
	if why := tail.Trailer.Get(api.EndTrailer); len(shown) > 0 || !strings.Contains(why, "took away the right to read m.d.coils") {
		t.Errorf("the tail showed %q, and ended with %q", shown, why)
	}
}
