# Points apt at the host's mirrors, and installs $packages if any is missing.
set -eu
export DEBIAN_FRONTEND=noninteractive
. /etc/os-release

if [ -n "${SBX_APT_MIRROR:-}" ]; then
	rm -f /etc/apt/sources.list.d/debian.sources
	echo "deb $SBX_APT_MIRROR $VERSION_CODENAME main" >/etc/apt/sources.list
	if [ -n "${SBX_APT_SECURITY_MIRROR:-}" ]; then
		echo "deb $SBX_APT_SECURITY_MIRROR $VERSION_CODENAME-security main" >>/etc/apt/sources.list
	fi
fi
printf '%s\n' 'Acquire::Languages "none";' "${SBX_APT_OPTIONS:-}" >/etc/apt/apt.conf.d/90sbx
# Nothing in a sandbox supervises services, so a package must not start one.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 0755 /usr/sbin/policy-rc.d

if ! dpkg --status $packages >/dev/null 2>&1; then
	export http_proxy="${http_proxy:-${HTTP_PROXY:-}}" https_proxy="${https_proxy:-${HTTPS_PROXY:-}}"
	# A plain Debian image has no CA certificates of its own.
	set -- -q -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io \
		-o "Acquire::https::CAInfo=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
	apt-get "$@" update
	apt-get "$@" install -y --no-install-recommends $packages
	apt-get clean
	rm -rf /var/lib/apt/lists/*
fi
