package config

import (
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/archive/coldstore"
)

// Cold is the cold store's settings.
type Cold struct {
	coldstore.Location
	FileSize int64
	Settling time.Duration
}

func (c *Cold) read(n *node) {
	n.read(settings{"url": c.readURL, "s3": later, "file_size": size(&c.FileSize, kibibyte, 4*gibibyte), "shot_settling": duration(&c.Settling, 0)})
	given := n.child("s3")
	if given == nil {
		return
	}
	hasAccessKey, hasSecretKey := given.child("access_key") != nil, given.child("secret_key") != nil
	switch {
	case c.S3.Bucket == "":
		given.fail("these settings need a cold.url that starts with s3://")
	case hasAccessKey != hasSecretKey:
		given.fail("give both access_key and secret_key, or neither")
	case hasAccessKey:
		c.S3.SessionToken = "" // the environment's session token belongs to the environment's keys
	}
	given.read(settings{
		"endpoint": checked(&c.S3.Endpoint, func(text string) error {
			_, err := parseHTTPURL(text)
			return err
		}),
		"region": text(&c.S3.Region), "access_key": text(&c.S3.AccessKey), "secret_key": text(&c.S3.SecretKey), "ca": path(&c.S3.CA),
	})
}

func (c *Cold) readURL(n *node) {
	n.text = strings.TrimPrefix(n.text, "file://")
	if strings.Contains(n.text, "://") {
		parsed(&c.S3, coldstore.ParseS3)(n)
	} else {
		path(&c.Folder)(n)
	}
}
