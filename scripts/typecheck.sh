#!/usr/bin/env bash
# Checks the console's JavaScript against its JSDoc types, with the pinned TypeScript.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
. scripts/packages.sh

cd internal/console/typecheck
have npm || need_packages nodejs npm
if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
	npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier >&2 ||
		fail "could not install TypeScript" "fix the problem that npm reported above, then try again"
fi
node_modules/.bin/tsc --noEmit

# The vendored files are the pinned packages' own, less the line that names a source map.
for pair in xterm/lib/xterm.js addon-fit/lib/addon-fit.js xterm/css/xterm.css; do
	sed '/^\/\/# sourceMappingURL/d' "node_modules/@xterm/$pair" | cmp -s - "../web/vendor/${pair##*/}" ||
		fail "internal/console/web/vendor/${pair##*/} is not the pinned version" "copy it from node_modules/@xterm/$pair, without its sourceMappingURL line"
done
