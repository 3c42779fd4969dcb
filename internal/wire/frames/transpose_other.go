//go:build !amd64

package frames

func (*Splitter) transposeByVectors(table) bool { return false }
