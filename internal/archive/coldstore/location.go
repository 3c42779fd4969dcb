package coldstore

import (
	"errors"
	"path/filepath"
	"strings"
)

// ParseLocation reads a folder's path or an s3:// URL, as a command takes it. The store need not exist.
func ParseLocation(text string) (location Location, err error) {
	text = strings.TrimPrefix(text, "file://")
	switch {
	case text == "":
		err = errors.New("expected a folder, or s3://BUCKET/PREFIX")
	case strings.Contains(text, "://"):
		location.S3, err = ParseS3(text)
	default:
		location.Folder, err = filepath.Abs(text)
	}
	return location, err
}

// Contains reports whether another location is the same place, or lies within this one.
func (l *Location) Contains(other *Location) bool {
	folder := func(l *Location) string {
		if l.Folder != "" {
			return strings.TrimSuffix(resolve(l.Folder), "/") + "/"
		}
		return l.S3.Endpoint + " " + l.String() + "/"
	}
	return strings.HasPrefix(folder(other), folder(l))
}

// resolve follows the symbolic links in as much of an absolute path as exists.
func resolve(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(resolve(parent), filepath.Base(name))
	}
	return name
}
