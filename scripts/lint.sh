#!/usr/bin/env bash
# Runs golangci-lint: the one on PATH if it has the pinned version, or else a
# copy in the user's cache.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
. scripts/packages.sh

version=2.12.2
folder=${XDG_CACHE_HOME:-$HOME/.cache}/sbx-dev/golangci-lint-$version
linter=$folder/bin/golangci-lint

if have golangci-lint && [ "$(golangci-lint version --short 2>/dev/null)" = "$version" ]; then
	linter=golangci-lint
elif [ ! -x "$linter" ]; then
	say "Installing golangci-lint $version in $folder"
	if ! { have micromamba && micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "golangci-lint=$version" >&2; }; then
		GOBIN=$folder/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi
# Cached findings name files by their full path, so another checkout must not get them.
export GOLANGCI_LINT_CACHE=$PWD/bin/.lint-cache
# With the flags of `make build`, the linter reuses what that has compiled.
CGO_ENABLED=0 GOFLAGS="${GOFLAGS:-} -trimpath" exec "$linter" run --allow-parallel-runners "$@"
