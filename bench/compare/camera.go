package main

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"net/http"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"

	"github.com/ingestd/ingestd/bench"
	"github.com/ingestd/ingestd/internal/block"
)

const cameraSide = 1024

// poissonFrame has a bright spot of up to 200 counts on a background of 20, with the noise of counted photons.
func poissonFrame() []byte {
	pixels := make([]uint16, cameraSide*cameraSide)
	for i := range pixels {
		x, y := float64(i%cameraSide)/cameraSide-0.5, float64(i/cameraSide)/cameraSide-0.5
		mean := 20 + 180*math.Exp(-20*(x*x+y*y))
		for waited := rand.ExpFloat64(); waited < mean; waited += rand.ExpFloat64() {
			pixels[i]++
		}
	}
	return block.Bytes(pixels)
}

// compareCamera checks the frames through a read, since the records of a frame are only its parts.
func compareCamera() []row {
	const frames = 512
	film := [][]byte{poissonFrame(), poissonFrame(), poissonFrame()}
	d := start(setup{
		topics: "  MACHINE.bench.camera: {class: measurement, key: camera_id, fields: {image: {type: uint16, shape: [1024, 1024]}}}\n",
		more:   "  camera: {type: frames, listen: 'tcp://127.0.0.1:0', topic: MACHINE.bench.camera, sample: uint16le, rate: 100, max_skew: 0s, channels: [{key: C}]}\n",
	})
	defer d.stop()
	sent := d.send("camera", func(to io.Writer) int {
		for frame := range frames {
			must(to.Write(film[frame%len(film)]))
		}
		return frames * cameraSide * cameraSide
	})
	relayed, _ := relay(bench.NewDigitizer(channels), sent.samples)
	answer := must(http.DefaultClient.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, d.url+"/v1/samples/"+d.topic("camera")+"?format=arrow", nil)))) //nolint:bodyclose // it is closed below, which the linter cannot see through must
	defer answer.Body.Close()
	read := 0
	for result := must(ipc.NewReader(answer.Body)); result.Next(); read++ {
		rows := result.Record().Column(result.Schema().FieldIndices("image")[0]).(*array.FixedSizeList).ListValues()
		if !bytes.Equal(block.Bytes(rows.(*array.FixedSizeList).ListValues().(*array.Uint16).Uint16Values()), film[read%len(film)]) {
			panic("a frame has changed")
		}
	}
	if read != frames {
		panic("not every frame came back")
	}
	return []row{{"to Kafka, frames of 1024 x 1024", sent.rate(), "relay", relayed, perCPUSecond, 0.15, 0}}
}
