package frames

import "golang.org/x/sys/cpu"

// splitByVectors moves as many rows into their columns as the vector code can, for samples of that size.
func splitByVectors(planar, rows []byte, channels, size int) (rowsDone int) {
	// A step adds one vector to each of a few columns. A tile's rows stay in the first-level cache for all of the channels.
	const vectorSize, tileSize = 32, 16 << 10
	transpose, together := transpose16, 8
	switch {
	case size == 2 && channels == 4:
		transpose, together = transposeFour16, 4
	case size == 4:
		transpose, together = transpose32, 4
	}
	if !cpu.X86.HasAVX2 || size > 4 || channels < together {
		return 0
	}
	stride, rowSize, stepRows := len(planar)/channels, size*channels, vectorSize/size
	steps, tileSteps := len(rows)/rowSize/stepRows, max(tileSize/rowSize/stepRows, 4)
	for first := 0; first < steps; first += tileSteps {
		for channel := 0; channel < channels; channel += together {
			at := min(channel, channels-together) // the last few may overlap those before
			transpose(&planar[at*stride+first*vectorSize], stride, &rows[first*stepRows*rowSize+at*size], rowSize, min(tileSteps, steps-first))
		}
	}
	return steps * stepRows
}
