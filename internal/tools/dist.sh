#!/bin/sh
# Writes the release files of VERSION into dist/, signed if GPG_FINGERPRINT names a key.
# PLATFORM, such as linux_amd64, builds that one alone.
set -eu
cd "$(dirname "$0")/../.."
export VERSION CROSS_CC=none

echo "$VERSION" | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?' ||
  { echo "VERSION is \"$VERSION\": give one such as 1.2.0 or 1.2.0-rc1, without a v" >&2; exit 2; }

narrow=
case ${PLATFORM:-} in
  '') ;;
  # Without -trimpath, a build for this machine shares its cache with every other.
  linux_amd64 | linux_arm64 | darwin_amd64 | darwin_arm64) narrow="s/targets: .*/targets: [$PLATFORM]/; /-trimpath/d" ;;
  *) echo "PLATFORM is \"$PLATFORM\": give linux_amd64, linux_arm64, darwin_amd64 or darwin_arm64, or none to build them all" >&2; exit 2 ;;
esac
case ${PLATFORM:-linux_} in
  "$(go env GOHOSTOS)_$(go env GOHOSTARCH)" | darwin_*) ;;
  *)
    [ "$(go env GOHOSTOS)" = linux ] || { echo "ebb for Linux links NVML, so it is built on Linux" >&2; exit 1; }
    CROSS_CC=$(internal/tools/get.sh cross-gcc)
    ;;
esac

unsigned=--skip=sign
[ -z "${GPG_FINGERPRINT:-}" ] || unsigned=
goreleaser=$(internal/tools/get.sh goreleaser)
mkdir -p .cache
sed "$narrow" .goreleaser.yml | "$goreleaser" release --config - --snapshot --clean --timeout 2h $unsigned

# Only what a release holds, so that all of dist/ can be uploaded.
rm -rf dist && mkdir dist
mv .cache/goreleaser/*_"$VERSION"_* dist/
cp terraform-registry-manifest.json "dist/terraform-provider-ebb_${VERSION}_manifest.json"
ls dist
