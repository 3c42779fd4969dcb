// Package bench measures the hot path: each stage alone, and the real binary from its socket to Kafka.
package bench
