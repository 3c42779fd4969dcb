package coldstore

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// S3Options says how to reach a bucket. Without an access key, requests are not signed.
type S3Options struct {
	Bucket, Prefix, Endpoint, Region   string
	AccessKey, SecretKey, SessionToken string
	// CA is a file of the authorities to trust, in place of the system's.
	CA string
}

// ParseS3 reads s3://bucket/prefix, and takes the rest from the environment. Its errors do not quote the text, which may hold a secret.
func ParseS3(text string) (S3Options, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "s3" || parsed.Host == "" || parsed.User != nil {
		return S3Options{}, errors.New("expected a folder, or s3://BUCKET/PREFIX")
	}
	query := parsed.Query()
	for name := range query {
		if name != "endpoint" && name != "region" {
			return S3Options{}, fmt.Errorf("the URL can have an endpoint and a region, and not %.32q", name)
		}
	}
	return S3Options{
		Bucket: parsed.Host, Prefix: strings.Trim(parsed.Path, "/"), CA: os.Getenv("AWS_CA_BUNDLE"),
		Endpoint:  cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")),
		Region:    cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1"),
		AccessKey: os.Getenv("AWS_ACCESS_KEY_ID"), SecretKey: os.Getenv("AWS_SECRET_ACCESS_KEY"), SessionToken: os.Getenv("AWS_SESSION_TOKEN"),
	}, nil
}

func (o *S3Options) authorities() (*x509.CertPool, error) {
	if o.CA == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(o.CA)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s has no certificate in PEM: give cold.s3.ca or AWS_CA_BUNDLE a PEM file of authorities", o.CA)
	}
	return pool, err
}
