# Fetches what the tests need into .cache. Nothing here needs root or is installed on the system.

CACHE  := .cache
PYTHON := $(CACHE)/venv/bin/python

# A folder is whole once it has its stamp. The stamp is named after the checksum of the folder's list,
# so the folder is fetched again when the list changes, and not whenever git rewrites the list's file.
stamp = $(CACHE)/$(1)/fetched-$(firstword $(shell cksum < $(2)))
conda_stamp = $(call stamp,$(1),test/tools/$(1).txt)

RUNTIMES := $(call conda_stamp,runtimes)
SERVERS  := $(call conda_stamp,servers)
LINTER   := $(call conda_stamp,linter)
COMPILER := $(call conda_stamp,compiler)
QEMU     := $(call conda_stamp,qemu)
VENV     := $(call stamp,venv,test/requirements.txt)
KAFKA    := $(call stamp,kafka,test/kafka/pom.xml)
REGISTRY := $(CACHE)/registry/fetched
PROGRAMS := $(addprefix $(CACHE)/bin/,java promtool chromium systemd-analyze)

# Python, Java and Maven; mosquitto, softIoc, SeaweedFS and Prometheus; the linter; a C compiler; and QEMU.
$(RUNTIMES) $(SERVERS) $(LINTER) $(COMPILER) $(QEMU): | $(CACHE)/bin/micromamba
	rm -rf $(@D)
	MAMBA_ROOT_PREFIX="$(CURDIR)/$(CACHE)/conda" $(CACHE)/bin/micromamba create --yes --quiet \
		--prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge --file test/tools/$(notdir $(@D)).txt
	touch $@

$(addprefix $(CACHE)/bin/,micromamba promtool chromium systemd-analyze victoria-metrics):
	test/tools/fetch.sh $(@F)

# These share apt's lists of packages, so they are fetched one after the other.
$(CACHE)/bin/systemd-analyze: | $(CACHE)/bin/promtool
$(CACHE)/bin/chromium: | $(CACHE)/bin/systemd-analyze $(VENV)

$(CACHE)/bin/victoria-metrics: | $(CACHE)/bin/chromium

# The first release, which the benchmark compares with. A shallow clone lacks it, and then goes without those rows.
FIRST_RELEASE := 2d2e3c4
$(CACHE)/released/ingestd:
	mkdir -p $(@D)
	-git archive $(FIRST_RELEASE) | tar -x -C $(@D) && go -C $(@D) build -buildvcs=false -o ingestd ./cmd/ingestd

$(CACHE)/bin/java: | $(RUNTIMES)
	ln -sf ../runtimes/bin/java $@

$(VENV): | $(RUNTIMES)
	$(CACHE)/runtimes/bin/python -m venv --clear $(@D)
	$(PYTHON) -m pip install --quiet --no-cache-dir --no-compile --requirement test/requirements.txt
	touch $@

# A site's own certificate authorities are in the system's store, and not in the one that comes with this Java.
SYSTEM_TRUST := $(firstword $(wildcard /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts))
MAVEN := JAVA_HOME="$(CURDIR)/$(CACHE)/runtimes/lib/jvm" $(CACHE)/runtimes/bin/mvn --batch-mode --quiet \
	-Dmaven.repo.local="$(CURDIR)/$(CACHE)/maven" $(if $(SYSTEM_TRUST),-Djavax.net.ssl.trustStore=$(SYSTEM_TRUST))
DEPENDENCY_PLUGIN := org.apache.maven.plugins:maven-dependency-plugin:3.6.1

$(KAFKA): | $(RUNTIMES)
	rm -rf $(@D)
	$(MAVEN) --file test/kafka/pom.xml $(DEPENDENCY_PLUGIN):copy-dependencies -DincludeScope=runtime -DoutputDirectory="$(CURDIR)/$(@D)"
	touch $@

# It waits for Kafka because two runs of Maven cannot safely share a repository.
$(REGISTRY): | $(KAFKA)
	$(MAVEN) $(DEPENDENCY_PLUGIN):copy -Dartifact=io.apicurio:apicurio-registry-app:2.3.1.Final:zip:all -DoutputDirectory="$(CURDIR)/$(@D)"
	$(CACHE)/runtimes/bin/python -m zipfile --extract $(@D)/*.zip $(@D)
	touch $@

# Go's race detector needs a C compiler and the C library's headers. They are fetched only if the machine has none.
ifeq ($(shell printf '\043include <stdlib.h>\n' | $(CC) -E - >/dev/null 2>&1 && echo works),works)
RACE_CC := $(CC)
else
RACE_CC := $(CURDIR)/$(CACHE)/compiler/bin/gcc
RACE_TOOLS := $(COMPILER)
endif
