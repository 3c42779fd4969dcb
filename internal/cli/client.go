package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/sleep"
)

// client talks to a daemon.
type client struct {
	url, token string
	// showsProgress is set for requests that go through samples, and so can take long.
	showsProgress bool
}

func (c *client) withProgress() *client { return &client{c.url, c.token, true} }

// route returns a path under /v1 in which each part stays one segment, whatever its text.
func route(parts ...string) string {
	path := "/v1"
	for _, part := range parts {
		if part = url.PathEscape(part); part == "." || part == ".." {
			part = strings.ReplaceAll(part, ".", "%2E")
		}
		path += "/" + part
	}
	return path
}

// open sends a request, and returns the answer if it is a success. The caller must close its body.
func (c *client) open(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return nil, err
		}
	}
	header := http.Header{}
	if c.showsProgress && newProgress().terminal {
		report, stop := showSearch()
		defer stop()
		header.Set(api.ProgressHeader, "true")
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(_ int, interim textproto.MIMEHeader) error {
			files, _ := strconv.Atoi(interim.Get(api.ProgressHeader))
			report(files)
			return nil
		}})
	}
	return c.do(ctx, method, path, header, encoded.Bytes())
}

// refusal is a daemon's answer with an error status.
type refusal struct {
	api.Failure
	status int
	header http.Header
}

func (r *refusal) Error() string { return r.Failure.Error }

// retryAfter is how long the daemon has asked the caller to wait.
func (r *refusal) retryAfter() time.Duration {
	seconds, _ := strconv.ParseUint(r.header.Get("Retry-After"), 10, 16) // without it, the least is taken
	return max(time.Duration(seconds)*time.Second, leastRetry)
}

// A request that finds the daemon busy is sent again for so long.
const leastRetry, busyPatience = 500 * time.Millisecond, 5 * time.Minute

func (c *client) do(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	for giveUp := time.Now().Add(busyPatience); ; {
		response, err := c.doOnce(ctx, method, path, header, body)
		if refused, answered := errors.AsType[*refusal](err); !answered || !refused.Busy || time.Now().After(giveUp) || !sleep.For(ctx, refused.retryAfter()) {
			return response, err
		}
	}
}

func (c *client) doOnce(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	base := strings.TrimSuffix(c.url, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	request, err := http.NewRequestWithContext(ctx, method, base+path, bytes.NewReader(body))
	if err != nil {
		return nil, usageError{fmt.Errorf("--url: %w", err)}
	}
	if request.Header = header; c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from a daemon at %s (start it, or set --url or INGESTD_URL): %w", c.url, errors.Unwrap(err))
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	refused := &refusal{status: response.StatusCode, header: response.Header}
	if json.NewDecoder(response.Body).Decode(&refused.Failure) != nil || refused.Failure.Error == "" {
		refused.Failure.Error = fmt.Sprintf("%s answered %s", c.url, response.Status)
	}
	return nil, refused
}

// call decodes the JSON answer into result, if that is not nil.
func (c *client) call(ctx context.Context, method, path string, body, result any) error {
	response, err := c.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if printRemarks(response.Header); result == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}

var errBrokenOff = errors.New("the result is incomplete, because the read broke off (the daemon's log says why)")

// print copies an answer to stdout, and its warnings to stderr.
func (c *client) print(ctx context.Context, path string) error {
	return c.download(ctx, path, os.Stdout)
}

// download is print to any place.
func (c *client) download(ctx context.Context, path string, out io.Writer) error {
	response, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	printRemarks(response.Header)
	var copied byteCount
	if info, err := os.Stdout.Stat(); out != os.Stdout || err == nil && info.Mode().IsRegular() { // elsewhere it could be mixed with the result
		defer showWhile(func(time.Duration) string { return "Read " + humanize.IBytes(copied.Load()) })()
	}
	if _, err := io.Copy(io.MultiWriter(out, &copied), response.Body); err != nil {
		return fmt.Errorf("%w: %w", errBrokenOff, err)
	}
	return nil
}

func printRemarks(answer http.Header) {
	printWarnings(answer.Values(api.WarningHeader))
	printCorrected(answer.Get(api.CorrectionsHeader))
}

func printCorrected(ids string) {
	if ids != "" {
		fmt.Fprintf(os.Stderr, "ingestd: corrected by %s, which `ingestd corrections MACHINE` describes\n", printable(ids))
	}
}

func printWarnings(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "ingestd: warning:", printable(warning))
	}
}

// partialFlag is for the verbs whose answer is whole or fails.
type partialFlag struct {
	AllowPartial bool `help:"Give what there is, with warnings, where the answer may lack stored samples."`
}

// jsonFlag is for the verbs that otherwise print a table.
type jsonFlag struct {
	JSON bool `help:"Print JSON instead of a table."`
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
