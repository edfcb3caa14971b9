name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - uses: mamba-org/setup-micromamba@v2 # the makefile installs its tools with it
      - name: Run every suite
        # As root, for the suites that make network namespaces. Git must then be told to trust the runner's checkout.
        run: |
          sudo git config --system --add safe.directory '*'
          sudo --preserve-env env "PATH=$PATH" .ci/run
      - name: Hand the Go cache back, so that it can be saved
        if: always()
        run: sudo chown -R "$USER" "$HOME"
