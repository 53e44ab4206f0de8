# `make help` lists the targets.

PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
GO ?= go
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null)
# Architectures to embed a guest for, beside this machine's.
GUEST_ARCHS ?=
# What `make dist` packages, and the guests in each package.
DIST_TARGETS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
DIST_GUEST_ARCHS ?= amd64 arm64
# What `make image` builds, for which nodes, and on what.
IMAGE ?= sbx:latest
IMAGE_ARCH ?= $(shell $(GO) env GOARCH)
IMAGE_BASE ?=
TEST_FLAGS ?=
BENCH_FLAGS ?=

module := github.com/sbx/sbx
embedded := internal/guestbin/embedded
guests = $(addprefix $(embedded)/sbx-guest-,$(sort $(shell $(GO) env GOARCH) $(GUEST_ARCHS)))
helper_targets = $(shell $(GO) env GOOS)_$(shell $(GO) env GOARCH)
go_build := CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=false
ldflags = -s -w -X $(module)/internal/version.Version=$(VERSION) -X $(module)/internal/version.Revision=$(REVISION)
# A shell leaves the ~ in PREFIX=~/.local as it is.
prefix = $(DESTDIR)$(if $(filter ~ ~/%,$(firstword $(PREFIX))),$(HOME)$(patsubst ~%,%,$(PREFIX)),$(PREFIX))
completions := bash-completion/completions/sbx zsh/site-functions/_sbx fish/vendor_completions.d/sbx.fish

.PHONY: build guests helpers share install uninstall dist image run test faults conformance lint typecheck docs bench clean help

# Go knows what has changed, and links nothing that has not.
build: guests helpers ## Build bin/sbx, with its guest and helpers inside
	@$(go_build) -tags embedguest -o bin/sbx -ldflags '$(ldflags)' ./cmd/sbx

guests:
	@rm -f $(filter-out $(guests),$(wildcard $(embedded)/sbx-guest-*))
	@for guest in $(guests); do \
		GOOS=linux GOARCH=$${guest##*-} $(go_build) -ldflags '-s -w' -o $$guest ./cmd/sbx-guest || exit; \
	done

helpers:
	@for target in $(helper_targets); do \
		GOOS=$${target%_*} GOARCH=$${target#*_} $(go_build) -tags disable_grpc_modules -ldflags '-s -w' \
			-o $(embedded)/sbx-storage-$$target ./cmd/sbx-storage || exit; \
		GOOS=$${target%_*} GOARCH=$${target#*_} $(go_build) -ldflags '-s -w' -o $(embedded)/sbx-kubernetes-$$target ./cmd/sbx-kubernetes || exit; \
	done

share:
	@rm -rf bin/share
	@umask 022 && CGO_ENABLED=0 $(GO) run -trimpath ./internal/manual/share -o bin/share -date "$$(git log -1 --format=%cs 2>/dev/null)"

install: build share ## Install PREFIX/bin/sbx, completions and man pages (/usr/local for root, else ~/.local)
	@umask 022 && mkdir -p "$(prefix)/bin" $(foreach folder,man/man1 $(dir $(completions)),"$(prefix)/share/$(folder)")
	@install -m 0755 bin/sbx "$(prefix)/bin/sbx"
	@install -m 0644 bin/share/man/man1/* "$(prefix)/share/man/man1"
	@for file in $(completions); do install -m 0644 bin/share/$$file "$(prefix)/share/$$file" || exit; done
	@echo "Installed $(prefix)/bin/sbx, with completions and man pages in $(prefix)/share"

# Only this version's pages go: another program's may be named sbx-* too.
uninstall: share ## Remove what `make install` put in PREFIX; sandboxes and state stay
	@[ -e "$(prefix)/bin/sbx" ] || echo "There is no $(prefix)/bin/sbx. If it is elsewhere, run: make uninstall PREFIX=FOLDER" >&2
	@for file in bin/sbx $$(cd bin && find share -type f); do rm -f "$(prefix)/$$file" || exit; done

dist: share ## Build tarballs and .deb packages in dist/, publishing nothing
	@$(MAKE) --no-print-directory guests GUEST_ARCHS='$(DIST_GUEST_ARCHS)'
	@DIST_VERSION='$(VERSION)' DIST_LDFLAGS='$(ldflags)' scripts/dist.sh $(DIST_TARGETS)

image: ## Build the image IMAGE for the Helm chart, publishing nothing
	@$(MAKE) --no-print-directory guests helpers GUEST_ARCHS='$(DIST_GUEST_ARCHS)' helper_targets=linux_$(IMAGE_ARCH)
	@GOOS=linux GOARCH=$(IMAGE_ARCH) $(go_build) -tags embedguest -o bin/image/sbx -ldflags '$(ldflags)' ./cmd/sbx
	@chmod 0755 bin/image/sbx
	@docker build --platform linux/$(IMAGE_ARCH) $(IMAGE_BASE:%=--build-arg BASE=%) --tag '$(IMAGE)' --file charts/Dockerfile bin/image

run: build ## Run Claude Code in a sandbox, starting a Docker engine if need be
	@scripts/run.sh

# The linter vets; `go test` would do so again, for every dependency.
test: ## Set up what the tests need, then run them all with the race detector
	@GO='$(GO)' scripts/with-test-setup.sh scripts/go-race.sh test -vet=off -timeout 40m $(TEST_FLAGS) ./...

faults: ## Kill the CLI and the daemon at every step; make test takes a sample
	@SBX_FAULTS=all scripts/with-test-setup.sh $(GO) test -vet=off -count=1 -timeout 40m -parallel=4 -run '^TestFault' $(TEST_FLAGS) ./e2e

# The cluster must be named: the current context may be one that matters.
conformance: ## Run the back ends' suite on the cluster in SBX_TEST_KUBECONFIG
	@file="$$SBX_TEST_KUBECONFIG"; case $$file in "~/"*) file=$$HOME/$${file#??};; esac; \
	[ -f "$$file" ] || { echo "Name a kubeconfig file: make conformance SBX_TEST_KUBECONFIG=FILE" >&2; exit 2; }; \
	SBX_TEST_KUBECONFIG=$$(realpath "$$file") SBX_TEST_REQUIRE=1 CGO_ENABLED=0 \
		$(GO) test -trimpath -vet=off -count=1 -timeout 60m -v -run '^TestConformance$$/^kubernetes$$' $(TEST_FLAGS) ./e2e

lint: ## Run golangci-lint
	@scripts/lint.sh

typecheck: ## Check the types of the console's JavaScript
	@scripts/typecheck.sh

docs: ## Write the command reference, the OpenAPI document and the table of SDK routes
	@CGO_ENABLED=0 $(GO) run -trimpath ./internal/manual/generate

bench: build ## Measure sbx beside Docker and Squid
	@scripts/with-test-setup.sh env CGO_ENABLED=0 $(GO) run -trimpath ./internal/bench -sbx bin/sbx $(BENCH_FLAGS)

clean: ## Delete what make built
	rm -rf bin dist $(embedded)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile
