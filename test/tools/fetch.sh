#!/bin/sh
# fetch.sh PROGRAM puts a program that conda-forge does not supply into .cache/bin. The Makefile calls it.
#
# It takes the machine's own copy if there is one. Otherwise it unpacks Debian's package into .cache, or else
# downloads the makers' release. It needs no root, and installs nothing on the system.
set -eu
cd "$(dirname "$0")/../.."
program=$1
cache=$PWD/.cache
target=$cache/bin/$program
folder=$cache/unpacked/$program
: "${MICROMAMBA_RELEASE:=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0}"
: "${PROMETHEUS_RELEASE:=https://github.com/prometheus/prometheus/releases/download/v2.42.0}"

fail() {
	echo "$0: $1" >&2
	exit 1
}

# link_installed uses the machine's own copy, or the first of its arguments that is a program.
link_installed() {
	for found in "$(command -v "$program" || true)" "$@"; do
		if [ -f "$found" ] && [ -x "$found" ] && [ "$found" != "$target" ]; then
			ln -sf "$found" "$target"
			return 0
		fi
	done
	return 1
}

# own_apt is apt-get with lists and downloads of its own, which is why it needs no root.
own_apt() {
	apt-get -qq --config-file test/tools/apt.conf -o "Dir::State::Lists=$cache/apt/lists" -o "Dir::Cache=$folder/apt" -o Debug::NoLocking=true \
		-o "APT::Sandbox::User=$(id -un)" "$@"
}

# apt_has reports whether the machine has apt, and apt has a package of exactly that name.
apt_has() {
	command -v apt-get >/dev/null || return 1
	mkdir -p "$cache/apt/lists/partial" "$folder/apt/archives/partial"
	own_apt update || echo "$0: some of apt's sources did not answer, so the others are used" >&2
	own_apt --print-uris download "$1" >/dev/null 2>&1
}

# unpack_packages unpacks packages into the program's folder, with those of their libraries that the machine lacks.
unpack_packages() {
	own_apt install --yes --download-only --reinstall --no-install-recommends "$@"
	rm -f "$folder"/apt/archives/libc6_*.deb # the C library must match the machine's own loader
	for package in "$folder"/apt/archives/*.deb; do
		dpkg-deb --extract "$package" "$folder"
	done
	rm -r "$folder/apt"
}

# write_launcher PATH [LINE] writes a script that runs a line of shell, and then the unpacked program with its libraries.
write_launcher() {
	libraries=
	for each in "$folder"/lib/*-linux-gnu "$folder"/usr/lib/*-linux-gnu "$folder"/usr/lib/*-linux-gnu/systemd "$folder"/usr/lib/*-linux-gnu/pulseaudio; do
		[ ! -d "$each" ] || libraries=${libraries:+$libraries:}$each
	done
	printf '#!/bin/sh\n%s\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "${2:-}" "$libraries" "$folder/$1" >"$target"
	chmod +x "$target"
}

fetch_micromamba() {
	link_installed "${MAMBA_EXE:-}" "${HOME:-}/.local/bin/micromamba" /usr/local/bin/micromamba && return
	case $(go env GOHOSTOS)-$(go env GOHOSTARCH) in
	linux-amd64) platform=linux-64 ;;
	linux-arm64) platform=linux-aarch64 ;;
	*) fail "the end-to-end tests need Linux on amd64 or arm64. On this machine, run: go test ./..." ;;
	esac
	url=$MICROMAMBA_RELEASE/micromamba-$platform
	go run ./test/tools/download "$url" "$url.sha256" "$target" ||
		fail "micromamba could not be downloaded. Put it on the PATH, or set MICROMAMBA_RELEASE to a mirror."
	chmod +x "$target"
}

fetch_promtool() {
	link_installed && return
	# Debian 12 has promtool in the package of the server, and later releases have it apart.
	for package in promtool prometheus; do
		if apt_has "$package"; then
			unpack_packages "$package"
			write_launcher usr/bin/promtool
			return
		fi
	done
	name=prometheus-2.42.0.linux-$(go env GOHOSTARCH)
	go run ./test/tools/download "$PROMETHEUS_RELEASE/$name.tar.gz" "$PROMETHEUS_RELEASE/sha256sums.txt" "$folder/release.tar.gz" ||
		fail "promtool could not be downloaded. Put it on the PATH, or set PROMETHEUS_RELEASE to a mirror."
	tar -xzf "$folder/release.tar.gz" -C "$folder" "$name/promtool"
	ln -s "$folder/$name/promtool" "$target"
}

fetch_chromium() {
	link_installed && return
	# A machine without a desktop has no fonts, and the Java runtime brought some.
	fonts="[ -f /etc/fonts/fonts.conf ] || export FONTCONFIG_FILE=\"$cache/runtimes/etc/fonts/fonts.conf\""
	if apt_has chromium-common; then # Ubuntu lacks this package, because its Chromium is a snap
		unpack_packages chromium chromium-common
		write_launcher usr/lib/chromium/chromium "$fonts"
		return
	fi
	PLAYWRIGHT_BROWSERS_PATH=$folder "$cache/venv/bin/python" -m playwright install --no-shell chromium
	write_launcher "$(cd "$folder" && echo chromium-*/*/chrome)" "$fonts"
}

fetch_systemd_analyze() {
	link_installed && return
	apt_has libsystemd-shared || fail "systemd-analyze, which checks deploy/ingestd.service, is not on the PATH, and apt cannot supply it."
	unpack_packages systemd libsystemd-shared
	# The unit is checked against the standard targets, which a machine without systemd lacks.
	write_launcher usr/bin/systemd-analyze "export SYSTEMD_UNIT_PATH=\"$folder/lib/systemd/system:$folder/usr/lib/systemd/system:\""
}

fetch_victoria_metrics() {
	link_installed && return
	apt_has victoria-metrics || fail "victoria-metrics, the benchmark's peer, is not on the PATH, and apt cannot supply it."
	unpack_packages victoria-metrics
	write_launcher usr/bin/victoria-metrics
}

rm -rf "$target" "$folder"
mkdir -p "$cache/bin" "$folder"
case $program in
micromamba) fetch_micromamba ;;
promtool) fetch_promtool ;;
chromium) fetch_chromium ;;
systemd-analyze) fetch_systemd_analyze ;;
victoria-metrics) fetch_victoria_metrics ;;
*) fail "there is no rule to fetch $program" ;;
esac
