VERSION ?= $(shell git describe --tags --always --dirty)

export CGO_ENABLED := 0

.PHONY: build generate release soak test-install test test-go test-e2e test-spark test-tools cover model lint chaos scale fuzz bench bench-plot clean

build:
	go build -o bin/ingestd ./cmd/ingestd

# Writes the AVX2 assembly anew, after a change in internal/base/vectorgen.
generate:
	for folder in block/delta wire/frames; do \
		go -C internal/base/vectorgen run . -pkg $$(basename $$folder) -out ../../$$folder/avx2_amd64.s -stubs ../../$$folder/avx2_amd64.go || exit; \
	done
	@! grep -E '[XY](1[6-9]|[23][0-9])' internal/*/*/avx2_amd64.s || { echo "avo ran out of registers, and took some that need AVX-512"; exit 1; }

include test/tools/tools.mk

# Fetching waits for the network, and compiling for the processor, so they run side by side.
test:
	$(MAKE) --jobs 4 test-go test-tools $(REGISTRY)
	$(MAKE) test-e2e

# The linter runs vet. Running it here too would check every dependency once more, for the race detector's build.
test-go: $(RACE_TOOLS)
	CGO_ENABLED=1 CC="$(RACE_CC)" go test -race -vet=off -timeout 20m ./...

WORKERS ?= 3
# One file or test: make test-e2e ARGS="-k recordings"
test-e2e: test-tools $(REGISTRY)
	$(PYTHON) -m pytest test --numprocesses $(WORKERS) $(ARGS)

test-tools: build $(VENV) $(KAFKA) $(SERVERS) $(PROGRAMS)

# The share of the statements under internal/ that the Go tests run. For each line: go tool cover -html .cache/cover.out
cover:
	mkdir -p $(CACHE)
	go test -coverpkg=./internal/... -coverprofile=$(CACHE)/cover.out ./... > $(CACHE)/cover.log || { cat $(CACHE)/cover.log; exit 1; }
	@go tool cover -func=$(CACHE)/cover.out | sed -n 's/^total:.*[[:space:]]\(.*\)/The Go tests cover \1 of the statements under internal\/./p'

SEEDS ?= 10000
model:
	go test ./test/model -run TestDays -seeds $(SEEDS) -timeout 0

# golangci-lint includes go vet, and uses the packages that `make build` compiled.
lint: $(LINTER) $(VENV) $(SERVERS)
	$(CACHE)/linter/bin/golangci-lint run
	$(PYTHON) -m ruff check test python
	$(PYTHON) -m ruff format --check test python
	cd python && ../$(PYTHON) -m mypy src
	$(CACHE)/servers/bin/biome ci --error-on-warnings

test-spark: test-tools
	$(PYTHON) -m pip install --quiet pyspark==4.3.0
	SPARK_LOCAL_IP=127.0.0.1 $(PYTHON) test/spark.py

ARCHITECTURES ?= amd64 arm64
release:
	rm -rf dist
	for arch in $(ARCHITECTURES); do \
		name=ingestd-$(VERSION)-linux-$$arch && mkdir -p dist/$$name && \
		GOOS=linux GOARCH=$$arch go build -trimpath -o dist/$$name/ingestd \
			-ldflags "-s -w -X github.com/ingestd/ingestd/internal/cli.version=$(VERSION)" ./cmd/ingestd && \
		git archive HEAD LICENSE README.md CHANGELOG.md CONTRIBUTING.md configs deploy docs internal/api/page/static/uplot/LICENSE | tar -x -C dist/$$name && \
		tar -czf dist/$$name.tar.gz --owner=0 --group=0 -C dist $$name && rm -r dist/$$name || exit; \
	done
	cd dist && sha256sum *.tar.gz > SHA256SUMS

test-install: test-tools release $(QEMU)
	$(PYTHON) -m pytest test/install.py $(ARGS)

MINUTES ?= 30
soak: test-tools
	$(PYTHON) test/soak.py $(MINUTES)

FAULTS ?= 200
chaos: test-tools
	$(PYTHON) test/chaos.py --faults $(FAULTS) $(if $(SEED),--seed $(SEED))

# Some cases: make scale ARGS="--only 'reads|posts'"
scale: test-tools
	PYTHONPATH=test $(PYTHON) -m scale $(ARGS)

FUZZTIME ?= 10m
fuzz:
	grep -rEo --include '*_test.go' '^func Fuzz[A-Za-z]+' internal | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "./$$(dirname $$file)" || exit; \
	done

# One comparison: make bench ARGS="-only pulse"
bench: test-tools $(CACHE)/bin/victoria-metrics $(CACHE)/released/ingestd
	go build -o bin/compare ./bench/compare
	$(PYTHON) test/bench.py -released "$$(find $(CACHE)/released -maxdepth 1 -name ingestd)" $(ARGS)

bench-plot: $(VENV)
	go test -run '^$$' -bench BlockSize ./bench | $(PYTHON) test/bench_plot.py docs/block-size.png

clean:
	rm -rf bin dist $(CACHE)
