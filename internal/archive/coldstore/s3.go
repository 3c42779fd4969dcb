package coldstore

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ingestd/ingestd/internal/base/disk"
)

const (
	// A request costs as much as fetching this many bytes, so no read fetches fewer.
	leastRead = 256 << 10
	probeName = ".conditional-writes"
)

// ErrUnconditional is for a store on which two writers could both win.
var ErrUnconditional = errors.New("it ignores If-None-Match, and so could replace one file with another: use a store that has conditional writes")

// S3 is a store in a bucket.
type S3 struct {
	// Refused, if set, is told of each write that the store refuses for lack of a right, and with nil of each that it allows.
	Refused func(error)

	client         *s3.Client
	bucket, prefix string
	scratch        string
	verified       atomic.Bool
}

func newS3(o *S3Options, scratch string) (*S3, error) {
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	var err error
	if secure.RootCAs, err = o.authorities(); err != nil {
		return nil, err
	}
	// No default chain of credentials, since that would ask the instance's metadata service.
	options := s3.Options{
		Region: o.Region, Credentials: aws.AnonymousCredentials{},
		HTTPClient:                 awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.TLSClientConfig = secure }),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired, ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		Retryer: retry.NewStandard(func(r *retry.StandardOptions) {
			r.MaxBackoff, r.RateLimiter = 200*time.Millisecond, ratelimit.None
		}),
	}
	if o.Endpoint != "" {
		options.BaseEndpoint, options.UsePathStyle = &o.Endpoint, true
	}
	if o.AccessKey != "" {
		options.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: o.AccessKey, SecretAccessKey: o.SecretKey, SessionToken: o.SessionToken}, nil
		})
	}
	return &S3{client: s3.New(options), bucket: o.Bucket, prefix: o.Prefix, scratch: scratch}, nil
}

func (s *S3) key(name string) *string { return new(path.Join(s.prefix, name)) }

// explain words an error the same way each time, without the request's id, so that a lasting problem is logged once.
func (s *S3) explain(name string, err error) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[*smithyhttp.ResponseError](err)
	switch {
	case !answered:
	case answer.HTTPStatusCode() == http.StatusPreconditionFailed:
		err = ErrExists
	case answer.HTTPStatusCode() == http.StatusNotFound && !strings.Contains(answer.Err.Error(), "NoSuchBucket"):
		err = fs.ErrNotExist
	default:
		err = answer.Err
	}
	return fmt.Errorf("s3://%s/%s: %w", s.bucket, *s.key(name), err)
}

// statusOf returns the status that the store answered a failed request with, or 0.
func statusOf(err error) int {
	if answer, answered := errors.AsType[*smithyhttp.ResponseError](err); answered {
		return answer.HTTPStatusCode()
	}
	return 0
}

// List implements Store.
func (s *S3) List(ctx context.Context, folder, after string) (entries []disk.Entry, err error) {
	prefix := strings.TrimPrefix(*s.key(folder)+"/", "/")
	request := &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &prefix, Delimiter: new("/")}
	if after != "" {
		request.StartAfter = new(prefix + after)
	}
	for pages := s3.NewListObjectsV2Paginator(s.client, request); pages.HasMorePages(); {
		w := newWatch(ctx, 0)
		page, err := pages.NextPage(w.ctx)
		if err = w.end(err); err != nil {
			return nil, s.explain(folder, err)
		}
		for _, inner := range page.CommonPrefixes {
			entries = append(entries, disk.Entry{Name: path.Base(aws.ToString(inner.Prefix)), Folder: true})
		}
		for _, object := range page.Contents {
			entries = append(entries, disk.Entry{Name: strings.TrimPrefix(aws.ToString(object.Key), prefix), Size: aws.ToInt64(object.Size)})
		}
	}
	slices.SortFunc(entries, func(a, b disk.Entry) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(entries, func(e disk.Entry) bool { return e.Name <= after }), nil
}

// Size implements Store.
func (s *S3) Size(ctx context.Context, name string) (int64, error) {
	w := newWatch(ctx, 0)
	head, err := s.client.HeadObject(w.ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: s.key(name)})
	if statusOf(err) == http.StatusForbidden {
		// The answer to a HEAD has no body, and so cannot say whether the key, the signature or the rights are at fault.
		_, listErr := s.client.ListObjectsV2(w.ctx, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: s.key(name), MaxKeys: new(int32(1))})
		err = cmp.Or(listErr, err)
	}
	if err = w.end(err); err != nil {
		return 0, s.explain(name, err)
	}
	return aws.ToInt64(head.ContentLength), nil
}

// Open implements Store.
func (s *S3) Open(ctx context.Context, name string, size int64) (File, error) {
	return &object{ctx: ctx, store: s, name: name, size: size}, nil
}

// object keeps the last range that it fetched.
type object struct {
	ctx        context.Context
	store      *S3
	name       string
	size, from int64
	fetched    []byte
}

func (o *object) Close() error { return nil }

func (o *object) ReadAt(into []byte, at int64) (int, error) {
	end := min(at+int64(len(into)), o.size)
	if at < 0 || at >= o.size {
		return 0, io.EOF
	} else if at < o.from || end > o.from+int64(len(o.fetched)) {
		to := min(max(end, at+leastRead), o.size)
		if err := o.fetch(max(min(at, to-leastRead), 0), to); err != nil {
			return 0, o.store.explain(o.name, err)
		}
	}
	return bytes.NewReader(o.fetched).ReadAt(into, at-o.from)
}

func (o *object) fetch(from, to int64) (err error) {
	w := newWatch(o.ctx, 0)
	defer func() { err = w.end(err) }()
	answer, err := o.store.client.GetObject(w.ctx, &s3.GetObjectInput{Bucket: &o.store.bucket, Key: o.store.key(o.name), Range: new(fmt.Sprintf("bytes=%d-%d", from, to-1))})
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	o.from, o.fetched = from, slices.Grow(o.fetched[:0], int(to-from))[:to-from]
	if _, err = io.ReadFull(moving{answer.Body, w}, o.fetched); err != nil {
		o.fetched = nil
	}
	return err
}

// Remove implements Store.
func (s *S3) Remove(ctx context.Context, name string) error {
	w := newWatch(ctx, 0)
	_, err := s.client.DeleteObject(w.ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: s.key(name)})
	return s.explain(name, w.end(err))
}

// Sync has nothing to do, since an object is durable once it is visible.
func (s *S3) Sync(string) error { return nil }

// Sweep has nothing to do, since a staged file has no name.
func (s *S3) Sweep() error { return nil }

// Verify checks that the store refuses to replace a file. No file is committed until this check has passed.
func (s *S3) Verify(ctx context.Context) error {
	for tries := 0; !s.verified.Load(); tries++ {
		if tries == 2 {
			return s.explain("", ErrUnconditional)
		}
		err := s.put(ctx, probeName, io.NewSectionReader(strings.NewReader("\n"), 0, 1))
		if s.verified.Store(errors.Is(err, ErrExists)); err != nil && !errors.Is(err, ErrExists) {
			return err
		}
	}
	return nil
}

// put uploads a file in one request, because some stores ignore If-None-Match on a multipart upload.
func (s *S3) put(ctx context.Context, name string, content *io.SectionReader) error {
	sum := md5.New() //nolint:gosec // a bucket with Object Lock asks for this sum, which guards only against damage
	if _, err := io.Copy(sum, io.NewSectionReader(content, 0, content.Size())); err != nil {
		return err
	}
	w := newWatch(ctx, content.Size())
	body := struct {
		io.Reader
		io.Seeker
	}{moving{content, w}, content}
	_, err := s.client.PutObject(w.ctx, &s3.PutObjectInput{
		Bucket: &s.bucket, Key: s.key(name), Body: body, ContentLength: new(content.Size()), ContentMD5: new(base64.StdEncoding.EncodeToString(sum.Sum(nil))), IfNoneMatch: new("*"),
	}, func(o *s3.Options) { o.Retryer = retry.AddWithErrorCodes(o.Retryer, "ConditionalRequestConflict") })
	status, err := statusOf(err), s.explain(name, w.end(err))
	switch {
	case s.Refused == nil:
	case status == http.StatusForbidden:
		s.Refused(fmt.Errorf("it refuses writes, so nothing can be tiered: give its key the right to put objects, and run `ingestd flush`: %w", err))
	case err == nil || errors.Is(err, ErrExists):
		s.Refused(nil)
	}
	return err
}

type s3Upload struct {
	*bufio.Writer
	store *S3
	file  *os.File
}

// NewUpload implements Store.
func (s *S3) NewUpload() (Upload, error) {
	const uploadBuffer = 256 << 10
	file, err := disk.Unnamed(s.scratch)
	if err != nil {
		return nil, err
	}
	return &s3Upload{bufio.NewWriterSize(file, uploadBuffer), s, file}, nil
}

// Commit may also return ErrExists for its own first try, if the answer to that try was lost.
func (u *s3Upload) Commit(ctx context.Context, name string) error {
	if err := cmp.Or(u.Flush(), u.store.Verify(ctx)); err != nil {
		return err
	}
	size, err := u.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return u.store.put(ctx, name, io.NewSectionReader(u.file, 0, size))
}

func (u *s3Upload) Close() error { return u.file.Close() }
