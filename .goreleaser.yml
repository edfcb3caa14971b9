# `make dist` runs this through internal/tools/dist.sh, which sets the variables below. It publishes nothing.
version: 2
project_name: terraform-provider-ebb
dist: .cache/goreleaser

release:
  disable: true

snapshot:
  version_template: "{{ .Env.VERSION }}"

before:
  hooks:
    - go run ./examples/langid train examples/langid/corpus .cache/langid.json

builds:
  - id: provider
    binary: "{{ .ProjectName }}_v{{ .Version }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    env: [CGO_ENABLED=0] # HCP Terraform runs only static providers
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

  - &program
    id: ebb
    main: ./controller/cmd/ebb
    binary: bin/ebb
    targets: [linux_amd64, linux_arm64, darwin_arm64]
    env:
      # NVML needs cgo. The driver's library is loaded at run time, so the build needs only a C compiler.
      - CGO_ENABLED={{ if eq .Os "linux" }}1{{ else }}0{{ end }}
      - CC={{ if eq .Arch .Runtime.Goarch }}gcc{{ else }}{{ .Env.CROSS_CC }}{{ end }}
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

  # The quickstart's model, so that the archive alone gets a new user to a prediction.
  - <<: *program
    id: langid
    main: ./examples/langid
    binary: bin/langid

archives:
  - id: provider
    ids: [provider]
    formats: [zip]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]

  - id: ebb
    ids: [ebb, langid]
    name_template: "ebb_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files:
      - LICENSE
      - examples/quickstart/main.tf
      - examples/systemd/*
      - { src: .cache/langid.json, dst: bin/langid.json }

# The registry refuses a release whose checksums name anything but the provider's zips and the manifest.
checksum:
  ids: [provider]
  name_template: "{{ .ProjectName }}_{{ .Version }}_SHA256SUMS"
  extra_files:
    - glob: terraform-registry-manifest.json
      name_template: "{{ .ProjectName }}_{{ .Version }}_manifest.json"

signs:
  - &signature
    id: checksums
    artifacts: checksum
    args: [--batch, --local-user, "{{ .Env.GPG_FINGERPRINT }}", --output, "${signature}", --detach-sign, "${artifact}"]

  - <<: *signature
    id: ebb
    artifacts: archive
    ids: [ebb]
