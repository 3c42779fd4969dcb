#!/bin/sh
# Names each missing prerequisite of the tests, before anything is downloaded.
missing=0
lack() {
	echo "The tests need $1." >&2
	missing=1
}

command -v go >/dev/null || lack "Go 1.26 or later"
command -v "${CC:-cc}" >/dev/null || lack "a C compiler, for Go's race detector (Debian: apt install gcc)"
java_version=$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')
[ "${java_version:-0}" -ge 17 ] || lack "Java 17 or later, to run Apache Kafka (Debian: apt install default-jre-headless)"
command -v mvn >/dev/null || lack "Maven, to fetch Apache Kafka (Debian: apt install maven)"
python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
	lack "Python 3.11 or later with venv, to read the results (Debian: apt install python3-venv)"
command -v chromium >/dev/null || lack "Chromium, to open the page (Debian: apt install chromium)"
command -v systemd-analyze >/dev/null || lack "systemd-analyze, to check the unit (Debian: apt install systemd)"
command -v micromamba >/dev/null || lack "micromamba, to fetch mosquitto, EPICS, SeaweedFS and Prometheus from conda-forge"
exit $missing
