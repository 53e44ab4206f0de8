#!/usr/bin/env bash
# Runs `go VERB -race ARGUMENTS`, with the detector off in packages that only compute,
# which it makes up to ten times as slow. One that shares a map through sync.Once or
# an atomic cannot join them: the detector would see the map, and not the ordering.
set -euo pipefail
verb=$1
shift
flags=(-gcflags=all=-dwarf=false)
for pattern in modernc.org/{sqlite/lib,libc/...,memory} github.com/{klauspost/compress,andybalholm/brotli}/... \
	compress/... crypto/internal/fips140/... hash/... math/big regexp golang.org/x/crypto/{chacha20,internal,scrypt}/...; do
	flags+=("-gcflags=$pattern=-dwarf=false -race=false -d=checkptr=0")
done
exec "${GO:-go}" "$verb" -race "${flags[@]}" "$@"
