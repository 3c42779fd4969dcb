package kafka

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/suggest"
)

// Zstd returns the encoder for samples. Digitizer noise has no repeats, so only
// entropy coding shrinks it, and zstd's fastest level skips that unless told.
var Zstd = sync.OnceValue(func() *zstd.Encoder {
	encoder, err := zstd.NewWriter(nil,
		zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithAllLitEntropyCompression(true),
		zstd.WithEncoderCRC(false), // the batch has its own
		zstd.WithWindowSize(128<<10),
	)
	if err != nil {
		panic(err) // the options are constants
	}
	return encoder
})

type zstdCompressor struct{}

func (zstdCompressor) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if slices.Contains(flags, kgo.CompressDisableZstd) {
		return src, kgo.CodecNone
	}
	dst.Grow(Zstd().MaxEncodedSize(len(src)))
	return Zstd().EncodeAll(src, dst.AvailableBuffer()), kgo.CodecZstd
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
