package kafka

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

// codec appends the compressed records of a batch to dst, given where their values end. It is safe for concurrent use.
type codec func(dst, records []byte, valueEnds []int) ([]byte, kgo.CompressionCodecType)

// newCodec returns the codec of that name, or nil for "none".
func newCodec(name string) (codec, error) {
	switch name {
	case "zstd":
		return func(dst, records []byte, valueEnds []int) ([]byte, kgo.CompressionCodecType) {
			return zstdframe.AppendArrays(dst, records, valueEnds), kgo.CodecZstd
		}, nil
	case "lz4":
		return libraryCodec(kgo.Lz4Compression())
	case "snappy":
		return libraryCodec(kgo.SnappyCompression())
	case "none":
		return nil, nil
	}
	return nil, fmt.Errorf("unknown compression %q%s", name, suggest.Hint(name, []string{"zstd", "lz4", "snappy", "none"}))
}

func libraryCodec(choice kgo.CompressionCodec) (codec, error) {
	compressor, err := kgo.DefaultCompressor(choice)
	return func(dst, records []byte, _ []int) ([]byte, kgo.CompressionCodecType) {
		compressed, kind := compressor.Compress(bytes.NewBuffer(dst[len(dst):]), records)
		return append(dst, compressed...), kind
	}, err
}

// ValidateCompression checks the name of a codec.
func ValidateCompression(name string) error {
	_, err := newCodec(name)
	return err
}
