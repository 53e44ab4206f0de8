# Functions that the other scripts source, to get root and Debian packages.
# Everything here prints to stderr only.

PATH=$PATH:/usr/sbin:/sbin

say() { printf '%s\n' "$*" >&2; }

# fail PROBLEM NEXT_STEP
fail() {
	say "error: $1"
	say "next step: $2"
	exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

is_root() { [ "$(id -u)" -eq 0 ]; }

as_root() {
	if is_root; then "$@"; else sudo "$@"; fi
}

# consent ACTION COMMAND asks before ACTION is done through sudo. COMMAND is
# what the user can run instead.
consent() {
	is_root && return 0
	have sudo || fail "root is needed to $1, and sudo is not installed" "as root, run: $2"
	[ -t 0 ] && [ -t 2 ] || fail "root is needed to $1, and there is no terminal to ask on" "run: sudo $2"
	local answer
	printf 'Use sudo to %s? [y/N] ' "$1" >&2
	read -r answer || answer=
	case $answer in
	[yY] | [yY][eE][sS]) ;;
	*) fail "you chose not to $1" "when you are ready, run: sudo $2" ;;
	esac
}

# missing_packages PACKAGE... prints those that are not installed.
missing_packages() {
	local package
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || printf '%s\n' "$package"
	done
}

# apt_install PACKAGE... installs without asking.
apt_install() {
	say "Installing $*"
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3)
	# One broken source fails the update, though the others may be enough.
	as_root "${apt[@]}" update </dev/null >&2 || say "apt-get update failed; trying the package lists that are there"
	as_root "${apt[@]}" install -y --no-install-recommends "$@" </dev/null >&2 ||
		fail "could not install $*" "fix the problem that apt-get reported above, then try again"
}

# need_packages PACKAGE... installs those that are missing, asking first.
need_packages() {
	have apt-get || fail "this system has no apt-get to install $*" "install them with its package manager, then try again"
	local missing
	missing=$(missing_packages "$@" | xargs)
	[ -n "$missing" ] || return 0
	consent "install $missing" "apt-get install $missing"
	# shellcheck disable=SC2086 # one word for each package
	apt_install $missing
}

# need_servers PACKAGE:UNIT... is need_packages for servers that tests start by
# themselves. The service of a new package starts neither now nor at boot.
need_servers() {
	local server packages=() units=()
	for server; do
		if [ -n "$(missing_packages "${server%:*}")" ]; then
			packages+=("${server%:*}")
			units+=("${server#*:}")
		fi
	done
	[ ${#packages[@]} -gt 0 ] || return 0
	consent "install ${packages[*]}, with their services off" "apt-get install ${packages[*]}"
	(
		# Debian's packages ask this program whether they may start a service.
		policy=/usr/sbin/policy-rc.d
		if [ ! -e $policy ]; then
			trap 'as_root rm -f $policy' EXIT
			printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
			as_root chmod 755 $policy
		fi
		apt_install "${packages[@]}"
	) || exit
	if have systemctl; then
		as_root systemctl --quiet disable "${units[@]}" >&2 || say "Could not disable ${units[*]}, which may start at boot"
	fi
}
