CACHE  := .cache
PYTHON := $(CACHE)/venv/bin/python
KAFKA  := $(CACHE)/kafka
REGISTRY := $(CACHE)/registry
SERVERS := $(CACHE)/servers
PROMTOOL := $(CACHE)/promtool
VERSION ?= $(shell git describe --tags --always --dirty)
LINTER ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

export CGO_ENABLED := 0

.PHONY: build release soak test-install test test-go test-e2e test-spark test-tools prerequisites lint chaos scale fuzz bench bench-plot clean

build:
	go build -o bin/ingestd ./cmd/ingestd

test: prerequisites test-go test-e2e

test-go:
	CGO_ENABLED=1 go test -race ./...

WORKERS ?= 3
# One file or test: make test-e2e ARGS="-k recordings"
test-e2e: test-tools $(REGISTRY)/fetched
	$(PYTHON) -m pytest test --numprocesses $(WORKERS) $(ARGS)

test-tools: prerequisites build $(CACHE)/venv/installed $(KAFKA)/fetched $(SERVERS)/fetched $(PROMTOOL)

prerequisites:
	@test/prerequisites.sh

$(CACHE)/venv/installed: test/requirements.txt
	python3 -m venv --clear $(CACHE)/venv
	$(PYTHON) -m pip install --quiet --requirement $<
	touch $@

$(KAFKA)/fetched: test/kafka/pom.xml
	rm -rf $(KAFKA)
	mvn --batch-mode --quiet --file $< org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$(CURDIR)/$(KAFKA)"
	touch $@

$(REGISTRY)/fetched:
	mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy \
		-Dartifact=io.apicurio:apicurio-registry-app:2.3.1.Final:zip:all -DoutputDirectory="$(CURDIR)/$(REGISTRY)"
	python3 -m zipfile --extract $(REGISTRY)/*.zip $(REGISTRY)
	touch $@

$(SERVERS)/fetched: test/servers.txt
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(SERVERS)" --override-channels --channel conda-forge --file $<
	touch $@

# conda-forge's Prometheus lacks it, and installing Debian's would start a server.
$(PROMTOOL):
	mkdir -p $(CACHE)/debian
	command -v promtool || (cd $(CACHE)/debian && apt-get download -qq prometheus && dpkg -x prometheus_*.deb .)
	cp "$$(command -v promtool || echo $(CACHE)/debian/usr/bin/promtool)" $@
	rm -r $(CACHE)/debian

lint: $(CACHE)/venv/installed $(SERVERS)/fetched
	go vet ./...
	$(LINTER) run
	$(PYTHON) -m ruff check test python
	$(PYTHON) -m ruff format --check test python
	cd python && ../$(PYTHON) -m mypy src
	$(SERVERS)/bin/biome ci --error-on-warnings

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
		git archive HEAD LICENSE README.md CONTRIBUTING.md configs deploy docs internal/api/page/static/uplot/LICENSE | tar -x -C dist/$$name && \
		tar -czf dist/$$name.tar.gz --owner=0 --group=0 -C dist $$name && rm -r dist/$$name || exit; \
	done
	cd dist && sha256sum *.tar.gz > SHA256SUMS

$(CACHE)/qemu:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$@" --override-channels --channel conda-forge qemu-execve-aarch64=10.2.2

test-install: test-tools release $(CACHE)/qemu
	$(PYTHON) -m pytest test/install.py $(ARGS)

MINUTES ?= 30
soak: test-tools
	$(PYTHON) test/soak.py $(MINUTES)

FAULTS ?= 200
chaos: test-tools
	$(PYTHON) test/chaos.py --faults $(FAULTS) $(if $(SEED),--seed $(SEED))

scale: test-tools
	$(PYTHON) test/scale.py

FUZZTIME ?= 10m
fuzz:
	grep -rEo --include '*_test.go' '^func Fuzz[A-Za-z]+' internal | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "./$$(dirname $$file)" || exit; \
	done

# One comparison: make bench ARGS="-only pulse"
bench: test-tools
	go build -o bin/compare ./bench/compare
	$(PYTHON) test/bench.py $(ARGS)

bench-plot: $(CACHE)/venv/installed
	go test -run '^$$' -bench BlockSize ./bench | $(PYTHON) test/bench_plot.py docs/block-size.png

clean:
	rm -rf bin dist $(CACHE)
