package kafka

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/suggest"
	"github.com/ingestd/ingestd/internal/wire/squeeze"
)

type zstdCompressor struct{}

func (zstdCompressor) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if slices.Contains(flags, kgo.CompressDisableZstd) {
		return src, kgo.CodecNone
	}
	dst.Grow(len(src) + len(src)/64)
	return squeeze.Append(dst.AvailableBuffer(), src), kgo.CodecZstd
}

func compression(name string) (kgo.Opt, error) {
	switch name {
	case "zstd":
		return kgo.WithCompressor(zstdCompressor{}), nil
	case "lz4":
		return kgo.ProducerBatchCompression(kgo.Lz4Compression()), nil
	case "snappy":
		return kgo.ProducerBatchCompression(kgo.SnappyCompression()), nil
	case "none":
		return kgo.ProducerBatchCompression(kgo.NoCompression()), nil
	}
	return nil, fmt.Errorf("unknown compression %q%s", name, suggest.Hint(name, []string{"zstd", "lz4", "snappy", "none"}))
}

// ValidateCompression checks the name of a codec.
func ValidateCompression(name string) error {
	_, err := compression(name)
	return err
}
