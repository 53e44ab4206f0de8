#!/usr/bin/env bash
# Runs goreleaser for the platforms in its arguments. `make dist` calls it, once
# the guests, completions and man pages are made.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
. scripts/packages.sh
# shellcheck source=scripts/tools.sh
. scripts/tools.sh

known='linux_amd64 linux_arm64 darwin_amd64 darwin_arm64'
for target in "${@:-}"; do
	[[ " $known " == *" $target "* ]] || fail "DIST_TARGETS names the unknown platform '$target'" "choose from: $known"
done

# git calls the third commit after a tag v1.2.0-3-gabc, which would sort before 1.2.0.
version=$(sed -E 's/^v//; s/-([0-9]+)-g([0-9a-f]+)/+\1.g\2/' <<<"${DIST_VERSION:-v0.0.0-dev}")

make --no-print-directory helpers helper_targets="$*"
need_goreleaser
# A snapshot needs no tag, remote or token, and publishes nothing.
DIST_TARGETS=$* DIST_VERSION=$version goreleaser release --snapshot --clean --timeout 2h
