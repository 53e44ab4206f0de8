#!/usr/bin/env bash
# Runs Claude Code in a sandbox with the example kit, after `make build`.
# Without a terminal it shows that the agent starts and that a request is blocked.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
. scripts/packages.sh

host=$(scripts/engine.sh)
# A context's TLS files would be lost under DOCKER_HOST, and sbx reads contexts itself.
if [[ $host == unix://* ]]; then export DOCKER_HOST=$host; fi

# mmdebstrap makes the template's base where no image registry answers.
if have apt-get && ! have mmdebstrap; then
	(need_packages ca-certificates mmdebstrap uidmap debian-archive-keyring) ||
		say "Carrying on without mmdebstrap, which only a machine that cannot pull images needs."
fi

run=(bin/sbx run claude --kit ./examples/team-config)
if [ -t 0 ] && [ -t 1 ]; then
	exec "${run[@]}"
fi

show() {
	say "\$ $*"
	"$@" </dev/null
}

show "${run[@]}" --yes -- --version
sandbox=$("${run[@]}" --yes --detach </dev/null)
url=https://blocked.example.test/
answer=$(show bin/sbx exec "$sandbox" curl --silent --show-error --max-time 30 --write-out '\nHTTP %{http_code}' "$url") || true
printf '%s\n' "$answer"
[ "${answer##*$'\n'}" = "HTTP 403" ] ||
	fail "the request for $url did not get the proxy's 403" "see whether a rule allows it, with: bin/sbx policy ls"
say "The request was blocked, as it should be. Run \`make run\` in a terminal to work with Claude Code."
