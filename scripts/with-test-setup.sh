#!/usr/bin/env bash
# Installs and starts what tests and benchmarks need, then runs its arguments.
# A test that still lacks something fails, where it would otherwise skip.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/packages.sh
. "$scripts/packages.sh"

if have apt-get; then
	# The race detector needs the C compiler, and the keyring's tests a Secret Service.
	need_packages gcc libc6-dev git groff-base busybox-static curl ca-certificates mmdebstrap bubblewrap uidmap debian-archive-keyring dbus gnome-keyring chromium
	need_servers docker-registry:docker-registry openssh-server:ssh postgresql:postgresql squid-openssl:squid
	# Run as root, sshd wants the folder that its service would make.
	if is_root; then mkdir -p /run/sshd; fi
fi
# shellcheck source=scripts/tools.sh
. "$scripts/tools.sh"
need_tools
DOCKER_HOST=$("$scripts/engine.sh")
export DOCKER_HOST SBX_TEST_REQUIRE=1
# Tests send these signals, which nohup and background jobs leave ignored.
if env --default-signal=HUP true 2>/dev/null; then
	exec env --default-signal=HUP,INT,QUIT "$@"
fi
exec "$@"
