package disk

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ingestd/ingestd/internal/base/testenv"
)

func TestAStreamOfAnyLengthIsWrittenWhole(t *testing.T) {
	data := make([]byte, cachedStart+2*directBuffer+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, 1, cachedBuffer, cachedStart - 1, cachedStart, cachedStart + cachedBuffer, cachedStart + directBuffer, len(data)} {
		for _, piece := range []int{70_001, len(data)} {
			path := filepath.Join(t.TempDir(), "file")
			file, err := OS.Create(path)
			testenv.Must(t, err)
			stream := Stream{File: file}
			for part := range slices.Chunk(data[:size], piece) {
				if taken, err := stream.Write(part); err != nil || taken != len(part) {
					t.Fatalf("%d of %d bytes were taken: %v", taken, len(part), err)
				}
			}
			testenv.Must(t, errors.Join(stream.Finish(), file.Close()))
			if written, err := os.ReadFile(path); err != nil || !bytes.Equal(written, data[:size]) {
				t.Errorf("%d bytes in pieces of %d came back as %d: %v", size, piece, len(written), err)
			}
		}
	}
}

type noDirectWrites struct{ File }

func (noDirectWrites) WriteDirect([]byte, int64) (int, error) { return 0, os.ErrInvalid }

func TestAStreamNeverFinishesAfterAFailedWrite(t *testing.T) {
	file, err := OS.Create(filepath.Join(t.TempDir(), "file"))
	testenv.Must(t, err)
	defer file.Close()
	stream := Stream{File: noDirectWrites{file}}
	if _, err := stream.Write(make([]byte, cachedStart+directBuffer+1)); err == nil || stream.Finish() == nil {
		t.Error("a file with a hole was taken for whole")
	}
}

func TestDirectTransfersThatTheDiskRefusesStillSucceed(t *testing.T) {
	file, err := OS.Create(filepath.Join(t.TempDir(), "file"))
	testenv.Must(t, err)
	defer file.Close()
	_, writeErr := file.WriteDirect([]byte("no whole sector"), 1)
	read := make([]byte, 5)
	if _, err := file.ReadDirect(read, 4); err != nil || writeErr != nil || string(read) != "whole" {
		t.Errorf("read %q: %v", read, errors.Join(err, writeErr))
	}
}
