name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  release:
    needs: test
    runs-on: ubuntu-22.04 # ebb links the C library, so an older system makes a binary that runs in more places
    timeout-minutes: 120
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          check-latest: true # the runner's own copy may lack the standard library's latest security fixes
          cache: false # a release is built from its source alone
      - uses: mamba-org/setup-micromamba@v2
      - id: key
        uses: crazy-max/ghaction-import-gpg@v6
        with:
          gpg_private_key: ${{ secrets.GPG_PRIVATE_KEY }}
          passphrase: ${{ secrets.GPG_PASSPHRASE }}
      - run: make dist VERSION="${GITHUB_REF_NAME#v}"
        env:
          GPG_FINGERPRINT: ${{ steps.key.outputs.fingerprint }}
      - name: Publish
        run: |
          case $GITHUB_REF_NAME in *-*) early=true ;; *) early=false ;; esac
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes --prerelease="$early"
        env:
          GH_TOKEN: ${{ github.token }}
