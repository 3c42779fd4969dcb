CACHE  := .cache
PYTHON := $(CACHE)/venv/bin/python
KAFKA  := $(CACHE)/kafka
REGISTRY := $(CACHE)/registry
SERVERS := $(CACHE)/servers
LINTER ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2

export CGO_ENABLED := 0

.PHONY: build test test-go test-e2e test-spark test-tools prerequisites lint chaos scale fuzz bench bench-plot clean

build:
	go build -o bin/ingestd ./cmd/ingestd

test: prerequisites test-go test-e2e

test-go:
	CGO_ENABLED=1 go test -race ./...

WORKERS ?= 3
# One file or test: make test-e2e ARGS="-k recordings"
test-e2e: test-tools $(REGISTRY)/fetched
	$(PYTHON) -m pytest test --numprocesses $(WORKERS) $(ARGS)

test-tools: prerequisites build $(CACHE)/venv/installed $(KAFKA)/fetched $(SERVERS)/fetched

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

lint: $(CACHE)/venv/installed
	go vet ./...
	$(LINTER) run
	$(PYTHON) -m ruff check test python
	$(PYTHON) -m ruff format --check test python
	cd python && ../$(PYTHON) -m mypy src

test-spark: test-tools
	$(PYTHON) -m pip install --quiet pyspark==4.3.0
	SPARK_LOCAL_IP=127.0.0.1 $(PYTHON) test/spark.py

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
	$(PYTHON) -m pip install --quiet matplotlib
	go test -run '^$$' -bench BlockSize ./bench | $(PYTHON) test/bench_plot.py docs/block-size.png

clean:
	rm -rf bin $(CACHE)
