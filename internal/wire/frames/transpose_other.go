//go:build !amd64

package frames

func splitByVectors(_, _ []byte, _, _ int) (rowsDone int) { return 0 }
