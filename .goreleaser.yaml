# For `make dist`, which makes the embedded programs and bin/share, and sets the DIST_ variables.
version: 2
project_name: sbx

snapshot:
  version_template: "{{ .Env.DIST_VERSION }}"

# One build for each platform, since only a whole build can be skipped. The
# flags are those of `make build`, whose compiled packages are then reused.
builds:
  - &build
    id: linux_amd64
    targets: [linux_amd64]
    skip: '{{ not (contains .Env.DIST_TARGETS "linux_amd64") }}'
    main: ./cmd/sbx
    binary: bin/sbx
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=false]
    tags: [embedguest]
    ldflags: ["{{ .Env.DIST_LDFLAGS }}"]
  - <<: *build
    id: linux_arm64
    targets: [linux_arm64]
    skip: '{{ not (contains .Env.DIST_TARGETS "linux_arm64") }}'
  - <<: *build
    id: darwin_amd64
    targets: [darwin_amd64]
    skip: '{{ not (contains .Env.DIST_TARGETS "darwin_amd64") }}'
  - <<: *build
    id: darwin_arm64
    targets: [darwin_arm64]
    skip: '{{ not (contains .Env.DIST_TARGETS "darwin_arm64") }}'

# A tarball is laid out as a prefix such as /usr/local.
archives:
  - formats: [tar.gz]
    name_template: "sbx_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    builds_info: {owner: root, group: root, mode: 0755}
    files:
      - {src: bin/share, dst: share, info: &plain {owner: root, group: root, mode: 0644}}
      - {src: LICENSE, dst: share/doc/sbx/LICENSE, info: *plain}
      - {src: README.md, dst: share/doc/sbx/README.md, info: *plain}

nfpms:
  - formats: [deb]
    file_name_template: "sbx_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    maintainer: The sbx contributors
    description: |-
      Run coding agents in sandboxes
      An agent works on your project in a container whose only way out is a proxy.
      The proxy admits the hosts that you allow, and adds your API key on the way.
    license: Apache-2.0
    section: devel
    priority: optional
    bindir: /usr
    recommends: [ca-certificates, git]
    suggests: [docker.io | docker-ce, bash-completion, bubblewrap, mmdebstrap, uidmap]
    contents:
      - {src: bin/share/man/man1/*, dst: /usr/share/man/man1/, file_info: &readable {mode: 0644}}
      - {src: bin/share/bash-completion/completions/sbx, dst: /usr/share/bash-completion/completions/sbx, file_info: *readable}
      - {src: bin/share/zsh/site-functions/_sbx, dst: /usr/share/zsh/vendor-completions/_sbx, file_info: *readable}
      - {src: bin/share/fish/vendor_completions.d/sbx.fish, dst: /usr/share/fish/vendor_completions.d/sbx.fish, file_info: *readable}
      - {src: LICENSE, dst: /usr/share/doc/sbx/copyright, file_info: *readable}
      - {src: README.md, dst: /usr/share/doc/sbx/README.md, file_info: *readable}

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
