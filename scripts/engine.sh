#!/usr/bin/env bash
# Prints the DOCKER_HOST of a working Docker engine. Where there is none, it
# installs Debian's and starts a private one, which changes no firewall rule
# and makes no bridge.
#
#   scripts/engine.sh        print the address, starting an engine if need be
#   scripts/engine.sh stop   end the private engine
set -euo pipefail
self=$(cd "$(dirname "$0")" && pwd)/engine.sh
# shellcheck source=scripts/packages.sh
. "$(dirname "$self")/packages.sh"

run_folder=/run/sbx-dev
data_root=/var/lib/sbx-dev/docker
socket=$run_folder/docker.sock
pid_file=$run_folder/docker.pid
log_file=/var/lib/sbx-dev/dockerd.log

# bounded COMMAND... gives up on an engine that hangs. macOS has no timeout.
bounded() {
	if have timeout; then timeout 15 "$@"; else "$@"; fi
}

# answers HOST succeeds if an engine replies there.
answers() {
	if [[ $1 == unix://* ]] && have curl; then
		curl -q -fsS --max-time 15 --noproxy '*' --unix-socket "${1#unix://}" http://localhost/_ping >/dev/null 2>&1
	else
		have docker || need_packages $(engine_packages)
		bounded env -u DOCKER_CONTEXT DOCKER_HOST="$1" docker version >/dev/null 2>&1
	fi
}

check_permission() {
	[[ $1 == unix://* ]] || return 0
	local path=${1#unix://}
	[ ! -S "$path" ] || [ -w "$path" ] ||
		fail "you have no permission to use the Docker engine at $path" \
			"join the socket's group (usually: sudo usermod -aG docker $(id -un)), then log in again"
}

use() {
	printf '%s\n' "$1"
	exit 0
}

# Debian 13 packages the client apart from the engine.
engine_packages() {
	echo docker.io iptables iproute2 curl
	if apt-cache show docker-cli 2>/dev/null | grep -q '^Package:'; then echo docker-cli; fi
}

# private_pid prints the private engine's process ID, if it is running.
private_pid() {
	local pid
	pid=$(cat "$pid_file" 2>/dev/null) || return 1
	[[ $pid =~ ^[0-9]+$ ]] || return 1
	# The number may have been given to another process.
	tr '\0' '\n' 2>/dev/null <"/proc/$pid/cmdline" | grep -Fx -- "--pidfile=$pid_file" >/dev/null || return 1
	echo "$pid"
}

# start_private USER runs as root, and gives the socket to USER.
start_private() {
	have dockerd || apt_install docker.io iptables iproute2 curl
	install -d -m 0755 "$run_folder" "$(dirname "$data_root")"
	exec 9>"$run_folder/lock"
	flock 9
	if ! private_pid >/dev/null; then
		say "Starting a Docker engine at $socket (end it with: scripts/engine.sh stop)"
		rm -f "$pid_file" "$socket"
		# An empty configuration keeps /etc/docker/daemon.json from clashing with the flags.
		echo '{}' >"$run_folder/daemon.json"
		(
			cd /
			exec setsid dockerd --host="unix://$socket" --pidfile="$pid_file" --config-file="$run_folder/daemon.json" \
				--data-root="$data_root" --exec-root="$run_folder/exec" \
				--containerd-namespace=sbx-dev --containerd-plugins-namespace=sbx-dev-plugins \
				--iptables=false --ip-forward=false --ip-masq=false --bridge=none
		) </dev/null >"$log_file" 2>&1 9>&- &
	fi
	local tries=0
	until [ -S "$socket" ] && answers "unix://$socket"; do
		tries=$((tries + 1))
		if [ "$tries" -gt 300 ] || { [ "$tries" -gt 25 ] && ! private_pid >/dev/null; }; then
			tail -n 15 "$log_file" >&2
			fail "the Docker engine did not start" "read $log_file"
		fi
		sleep 0.2
	done
	[ "$1" = 0 ] || chown "$1" "$socket"
}

stop_private() {
	local pid tries=0
	if ! pid=$(private_pid); then
		say "The private engine is not running."
		return
	fi
	consent "end the Docker engine at $socket" "$self stop"
	as_root kill "$pid"
	while private_pid >/dev/null; do
		tries=$((tries + 1))
		[ "$tries" -le 300 ] || fail "the engine (process $pid) is still running after a minute" "read $log_file"
		sleep 0.2
	done
}

find_or_start() {
	local host context path
	if [ -n "${DOCKER_HOST:-}" ]; then
		check_permission "$DOCKER_HOST"
		answers "$DOCKER_HOST" ||
			fail "no Docker engine answers at $DOCKER_HOST, which DOCKER_HOST names" "start that engine, or unset DOCKER_HOST"
		use "$DOCKER_HOST"
	fi

	if have docker; then
		context=$(docker context inspect --format '{{.Name}} {{.Endpoints.docker.Host}}' 2>/dev/null) || {
			[ -z "${DOCKER_CONTEXT:-}" ] || fail "there is no Docker context named $DOCKER_CONTEXT" "unset DOCKER_CONTEXT, or see: docker context ls"
			context=default
		}
		if [ "${context%% *}" != default ]; then
			host=${context#* }
			check_permission "$host"
			bounded docker version >/dev/null 2>&1 ||
				fail "no Docker engine answers at $host, which the context ${context%% *} names" "start that engine, or run: docker context use default"
			use "$host"
		fi
	fi

	for path in /var/run/docker.sock "${XDG_RUNTIME_DIR:-/run/user/$(id -u)}/docker.sock" \
		"${HOME:-}"/.docker/{run,desktop}/docker.sock "${HOME:-}"/.colima/default/docker.sock; do
		[ -S "$path" ] || continue
		check_permission "unix://$path"
		if answers "unix://$path"; then use "unix://$path"; fi
	done
	if [ -w "$socket" ] && answers "unix://$socket"; then use "unix://$socket"; fi

	[ "$(uname -s)" = Linux ] || fail "no Docker engine is running" "start Docker Desktop or Colima, then try again"
	have dockerd || have apt-get || fail "no Docker engine is installed" "install Docker Engine with this system's package manager, then try again"
	if have dockerd; then
		consent "start a Docker engine for you at $socket" "$self start-private $(id -u)"
	else
		consent "install Debian's docker.io and start an engine for you at $socket" "$self start-private $(id -u)"
	fi
	as_root "$self" start-private "${SUDO_UID:-$(id -u)}"
	use "unix://$socket"
}

case ${1:-} in
'') find_or_start ;;
stop) stop_private ;;
start-private) start_private "$2" ;;
*) fail "unknown argument: $1" "run scripts/engine.sh, or scripts/engine.sh stop" ;;
esac
