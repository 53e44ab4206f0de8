# Functions that the other scripts source, after packages.sh, to get the
# programs that package sbx, or that tests compare it with. It prints to stderr only.

# need_tool NAME VERSION GO_PACKAGE puts that version first on PATH, from a copy
# in the user's cache.
need_tool() {
	local name=$1 version=$2 package=$3
	local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sbx-dev/$name-$version
	if [ ! -x "$folder/bin/$name" ]; then
		say "Installing $name $version in $folder"
		if ! { have micromamba && micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$name=$version" >&2; }; then
			GOBIN=$folder/bin go install "$package@v$version" >&2 ||
				fail "could not install $name $version" "fix the problem reported above, then try again"
		fi
	fi
	export PATH=$folder/bin:$PATH
}

need_goreleaser() {
	need_tool goreleaser 2.11.2 github.com/goreleaser/goreleaser/v2
}

# SeaweedFS replaces modules in its go.mod, so `go install` refuses it.
need_seaweedfs() {
	local version=4.18
	local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sbx-dev/seaweedfs-$version
	if [ ! -x "$folder/bin/weed" ] && ! have weed; then
		say "Installing seaweedfs $version in $folder"
		{ have micromamba && micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "seaweedfs=$version" >&2; } ||
			fail "could not install seaweedfs $version" "put micromamba or SeaweedFS's weed on PATH, then try again"
	fi
	export PATH=$folder/bin:$PATH
}

# The test cluster's programs, and Helm. None of these packages has a service.
need_kubernetes() {
	local version=1.34.3 etcd=3.4.16 helm=4.2.0
	local folder=${XDG_CACHE_HOME:-$HOME/.cache}/sbx-dev/kubernetes-$version-etcd-$etcd-helm-$helm
	local packages=("kubernetes-client=$version" "kubernetes-helm=$helm")
	[ "$(uname -s)" != Linux ] || packages+=("kubernetes-server=$version" "etcd=$etcd")
	if [ ! -x "$folder/bin/helm" ] && ! { have kube-apiserver && have helm; }; then
		say "Installing ${packages[*]} in $folder"
		{ have micromamba && micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "${packages[@]}" >&2; } ||
			fail "could not install ${packages[*]}" "put micromamba on PATH, or else etcd, helm, kubectl and Kubernetes's servers, then try again"
	fi
	export PATH=$folder/bin:$PATH
}

# need_sdk installs the npm SDK that e2e/testdata/sdk pins, and exports its folder.
need_sdk() {
	local pinned folder
	pinned=$(dirname "${BASH_SOURCE[0]}")/../e2e/testdata/sdk
	folder=${XDG_CACHE_HOME:-$HOME/.cache}/sbx-dev/sdk-$(cksum <"$pinned/package-lock.json" | cut -d' ' -f1)
	if [ ! -e "$folder/installed" ]; then
		have npm || need_packages nodejs npm
		say "Installing Anthropic's TypeScript SDK in $folder"
		mkdir -p "$folder"
		cp "$pinned/package.json" "$pinned/package-lock.json" "$folder"
		(cd "$folder" && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier >&2) ||
			fail "could not install the SDK" "fix the problem that npm reported above, then try again"
		touch "$folder/installed"
	fi
	export SBX_TEST_SDK=$folder
}

need_tools() {
	need_sdk
	need_seaweedfs
	need_kubernetes
	need_goreleaser
	need_tool cosign 3.0.4 github.com/sigstore/cosign/v3/cmd/cosign
	need_tool oras 1.2.3 oras.land/oras/cmd/oras
}
