#!/usr/bin/env bash
# Runs `go VERB -race ARGUMENTS`, with the detector off in packages that only compute,
# which it makes up to ten times as slow. One that shares a map through sync.Once, or
# uses the generic parts of sync, cannot join them: it would cause false reports, also elsewhere.
set -euo pipefail
verb=$1
shift
flags=(-gcflags=all=-dwarf=false)
for pattern in modernc.org/{sqlite/lib,libc/...,memory} github.com/klauspost/compress/... compress/... hash/... math/big \
	crypto/internal/fips140/{aes,bigmod,edwards25519,mlkem,nistec,sha256,sha3,sha512}/... golang.org/x/crypto/{chacha20,internal,scrypt}/...; do
	flags+=("-gcflags=$pattern=-dwarf=false -race=false -d=checkptr=0")
done
exec "${GO:-go}" "$verb" -race "${flags[@]}" "$@"
