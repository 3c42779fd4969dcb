package retention_test

import (
	"testing"

	"github.com/ingestd/ingestd/internal/daemon/daemontest"
)

func TestMain(m *testing.M) { daemontest.Main(m) }
