# `make help` lists the targets.

PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
GO ?= go
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)
# Architectures to embed a guest for, beside this machine's.
GUEST_ARCHS ?=
TEST_FLAGS ?=
BENCH_FLAGS ?=

module := github.com/sbx/sbx
embedded := internal/guestbin/embedded
guests = $(addprefix $(embedded)/sbx-guest-,$(sort $(shell $(GO) env GOARCH) $(GUEST_ARCHS)))
go_build := CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=false

.PHONY: build install run test lint docs bench clean help

# Go knows what has changed, and links nothing that has not.
build: ## Build bin/sbx, with its guest inside
	@rm -f $(filter-out $(guests),$(wildcard $(embedded)/sbx-guest-*))
	@for guest in $(guests); do \
		GOOS=linux GOARCH=$${guest##*-} $(go_build) -ldflags '-s -w' -o $$guest ./cmd/sbx-guest || exit; \
	done
	@$(go_build) -tags embedguest -o bin/sbx \
		-ldflags '-s -w -X $(module)/internal/version.Version=$(VERSION) -X $(module)/internal/version.Revision=$(REVISION)' ./cmd/sbx

install: build ## Install it as PREFIX/bin/sbx (/usr/local for root, else ~/.local)
	@prefix="$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))" && mkdir -p "$$prefix/bin" && \
		install -m 0755 bin/sbx "$$prefix/bin/sbx" && echo "Installed $$prefix/bin/sbx"

run: build ## Run Claude Code in a sandbox, starting a Docker engine if need be
	@scripts/run.sh

# The linter vets; `go test` would do so again, for every dependency.
test: ## Set up what the tests need, then run them all with the race detector
	@scripts/with-test-setup.sh $(GO) test -race -vet=off -timeout 25m $(TEST_FLAGS) ./...

lint: ## Run golangci-lint
	@scripts/lint.sh

docs: ## Write the command reference from the commands' help
	@CGO_ENABLED=0 $(GO) run -trimpath ./internal/manual/generate

bench: build ## Measure sbx beside Docker and Squid
	@scripts/with-test-setup.sh env CGO_ENABLED=0 $(GO) run -trimpath ./internal/bench -sbx bin/sbx $(BENCH_FLAGS)

clean: ## Delete what make built
	rm -rf bin $(embedded)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-8s %s\n", $$1, $$2 }' Makefile
