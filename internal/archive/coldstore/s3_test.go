package coldstore_test

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/base/testenv"
)

// fakeBucket answers the four requests that the store makes, with two entries to a page of a listing.
type fakeBucket struct {
	mu      sync.Mutex
	objects map[string][]byte
	// unconditional makes it ignore If-None-Match, and conflicts is how many more writes it asks to have repeated.
	unconditional, readOnly bool
	conflicts               int
	gets                    int
}

func (b *fakeBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fail := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
	bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
	content, exists := b.objects[key]
	body, _ := io.ReadAll(r.Body)
	sum := md5.Sum(body)
	switch {
	case !strings.Contains(r.Header.Get("Authorization"), "Credential=tests/"), r.Method == http.MethodPut && b.readOnly:
		fail(http.StatusForbidden, "AccessDenied")
	case bucket != "archive":
		fail(http.StatusNotFound, "NoSuchBucket")
	case key == "":
		b.list(w, r.URL.Query())
	case r.Method == http.MethodPut && r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]): // as with Object Lock
		fail(http.StatusBadRequest, "InvalidRequest")
	case r.Method == http.MethodPut && b.conflicts > 0:
		b.conflicts--
		fail(http.StatusConflict, "ConditionalRequestConflict")
	case r.Method == http.MethodPut && exists && r.Header.Get("If-None-Match") == "*" && !b.unconditional:
		fail(http.StatusPreconditionFailed, "PreconditionFailed")
	case r.Method == http.MethodPut:
		b.objects[key] = body
	case !exists:
		fail(http.StatusNotFound, "NoSuchKey")
	default:
		b.gets++
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

func (b *fakeBucket) list(w io.Writer, query url.Values) {
	prefix, after := query.Get("prefix"), cmp.Or(query.Get("continuation-token"), query.Get("start-after"))
	entries := map[string]string{}
	for key, content := range b.objects {
		rest, inside := strings.CutPrefix(key, prefix)
		name, _, nested := strings.Cut(rest, "/")
		switch {
		case inside && nested && prefix+name+"/" > after:
			entries[prefix+name+"/"] = fmt.Sprintf("<CommonPrefixes><Prefix>%s/</Prefix></CommonPrefixes>", prefix+name)
		case inside && !nested && key > after:
			entries[key] = fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size></Contents>", key, len(content))
		}
	}
	names := slices.Sorted(maps.Keys(entries))
	fmt.Fprint(w, "<ListBucketResult>")
	if len(names) > 2 {
		names = names[:2]
		fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken>%s</NextContinuationToken>", names[1])
	}
	for _, name := range names {
		fmt.Fprint(w, entries[name])
	}
	fmt.Fprint(w, "</ListBucketResult>")
}

func openBucket(t *testing.T, fake *fakeBucket, name string) coldstore.Store {
	fake.objects = map[string][]byte{"other/t/0": []byte("outside the prefix")}
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	options := coldstore.S3Options{Bucket: name, Prefix: "site", Endpoint: server.URL, Region: "here", AccessKey: "tests", SecretKey: "secret"}
	store, err := (&coldstore.Location{S3: options}).Open("test", t.TempDir())
	testenv.Must(t, err)
	return store
}

func TestBothKindsOfStoreBehaveAlike(t *testing.T) {
	t.Parallel()
	folder, err := (&coldstore.Location{Folder: t.TempDir()}).Open("test", "")
	testenv.Must(t, err)
	for kind, store := range map[string]coldstore.Store{"folder": folder, "s3": openBucket(t, &fakeBucket{conflicts: 1}, "archive")} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			for _, name := range []string{"t/3", "t/1", "t/2", "t/0", "t/inner/0"} {
				testenv.Must(t, coldstore.Put(ctx, store, name, []byte(name)))
			}
			if err := coldstore.Put(ctx, store, "t/1", []byte("new")); !errors.Is(err, coldstore.ErrExists) {
				t.Errorf("a second write gave %v", err)
			}
			if got, err := coldstore.Get(ctx, store, "t/1", 3); err != nil || string(got) != "t/1" {
				t.Errorf("the file has %q: %v", got, err)
			}
			entries, err := store.List(ctx, "t", "0")
			testenv.Must(t, err)
			if len(entries) != 4 || entries[0] != (disk.Entry{Name: "1", Size: 3}) || entries[3].Name != "inner" || !entries[3].Folder {
				t.Errorf("the entries after 0 are %v", entries)
			}
			if entries, err := store.List(ctx, "absent", ""); err != nil || len(entries) > 0 {
				t.Errorf("an absent folder has %v: %v", entries, err)
			}
			if _, err := store.Size(ctx, "t/4"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("an absent file gave %v", err)
			}
			before, _ := coldstore.ReadID(ctx, store)
			first, _ := coldstore.ID(ctx, store)
			if second, err := coldstore.ID(ctx, store); err != nil || before != "" || first == "" || second != first {
				t.Errorf("the id was %q, %q and %q: %v", before, first, second, err)
			}
		})
	}
}

func TestNearbyReadsOfAnObjectShareARequest(t *testing.T) {
	t.Parallel()
	fake, content := &fakeBucket{}, make([]byte, 1<<20)
	for i := range content {
		content[i] = byte(i % 251)
	}
	store := openBucket(t, fake, "archive")
	testenv.Must(t, coldstore.Put(t.Context(), store, "f", content))
	file, err := store.Open(t.Context(), "f", int64(len(content)))
	testenv.Must(t, err)
	defer file.Close()
	got := make([]byte, 8)
	for _, at := range []int{len(content) - 8, len(content) - 5000, 10, 9000} {
		if _, err := file.ReadAt(got, int64(at)); err != nil || !bytes.Equal(got, content[at:at+8]) {
			t.Errorf("at %d it has %v: %v", at, got, err)
		}
	}
	if read, err := file.ReadAt(got, int64(len(content)-3)); read != 3 || !errors.Is(err, io.EOF) {
		t.Errorf("a read past the end gave %d, %v", read, err)
	}
	fake.mu.Lock()
	defer fake.mu.Unlock()
	if fake.gets != 3 {
		t.Errorf("five reads in three places took %d requests", fake.gets)
	}
}

func TestABucketThatCouldReplaceAFileGetsNone(t *testing.T) {
	t.Parallel()
	store := openBucket(t, &fakeBucket{unconditional: true}, "archive")
	if err := coldstore.Put(t.Context(), store, "f", nil); !errors.Is(err, coldstore.ErrUnconditional) {
		t.Errorf("a write gave %v", err)
	}
	if _, err := store.Size(t.Context(), "f"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the file is there: %v", err)
	}
}

func TestAnAbsentBucketIsNotAnEmptyOne(t *testing.T) {
	t.Parallel()
	_, err := openBucket(t, &fakeBucket{}, "misspelled").List(t.Context(), "t", "")
	if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "s3://misspelled/site/t") {
		t.Errorf("a listing gave %v", err)
	}
}

func TestABucketsURL(t *testing.T) {
	t.Setenv("AWS_REGION", "from-the-environment")
	options, err := coldstore.ParseS3("s3://archive/a/b/?endpoint=http://127.0.0.1:1")
	testenv.Must(t, err)
	if place := (&coldstore.Location{S3: options}).String(); place != "s3://archive/a/b" || options.Endpoint != "http://127.0.0.1:1" || options.Region != "from-the-environment" {
		t.Errorf("it is %s at %s in %s", place, options.Endpoint, options.Region)
	}
	for _, wrong := range []string{"s3://user:hushed@archive", "s3://archive?secret=hushed", "s3:///a", "gs://archive"} {
		if _, err := coldstore.ParseS3(wrong); err == nil || strings.Contains(err.Error(), "hushed") {
			t.Errorf("%s gave %v", wrong, err)
		}
	}
}

func TestARefusalToWriteIsToldUntilAWriteSucceeds(t *testing.T) {
	t.Parallel()
	fake := &fakeBucket{readOnly: true}
	bucket := openBucket(t, fake, "archive").(*coldstore.S3)
	var told error
	bucket.Refused = func(err error) { told = err }
	if err := bucket.Verify(t.Context()); err == nil || told == nil || !strings.Contains(told.Error(), "refuses writes") {
		t.Errorf("the probe gave %v, and told %v", err, told)
	}
	fake.mu.Lock()
	fake.readOnly = false
	fake.mu.Unlock()
	testenv.Must(t, errors.Join(coldstore.Put(t.Context(), bucket, "t/0", []byte("x")), told))
}
