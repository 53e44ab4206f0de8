#!/usr/bin/env bash
# Runs `go VERB -race ARGUMENTS`. The detector watches sbx, the standard library and
# golang.org/x, less their number crunching. Watching the rest, SQLite above all,
# would double the tests' time. Of the patterns that match a package, the last counts.
set -euo pipefail
verb=$1
shift
watched='-dwarf=false' unwatched='-dwarf=false -race=false -d=checkptr=0'
flags=("-gcflags=all=$unwatched")
for pattern in std golang.org/x/... github.com/sbx/sbx/...; do
	flags+=("-gcflags=$pattern=$watched")
done
for pattern in compress/... crypto/internal/... hash/... math/big regexp/... golang.org/x/crypto/{chacha20,internal,scrypt}/...; do
	flags+=("-gcflags=$pattern=$unwatched")
done
exec "${GO:-go}" "$verb" -race "${flags[@]}" "$@"
