// Command ingestd takes sensor feeds to Kafka and Parquet, and reads them back.
package main

import (
	"os"

	"github.com/ingestd/ingestd/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
