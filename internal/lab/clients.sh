#!/bin/bash
# Runs Google's own clients against a real controller: clients.sh [TEST FLAG...]
#
# They call Google and the cloud metadata address unless told otherwise, and some do even then. So they are installed
# first, and then run in namespaces of their own, with loopback as the only network and an empty environment.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
tools=$root/.cache/tools
export PATH=$PATH:/usr/sbin:/sbin

fail() { echo "clients.sh: $*" >&2; exit 1; }

if [ "${1:-}" = --inside ]; then
  [ $$ = 1 ] || fail "--inside is for the script itself"
  tests=$2
  shift 2
  ip link set lo up
  cd "$root/controller/vertex"
  "$tests" -test.timeout 10m -test.v "$@" # not exec: this shell reaps the orphans
  exit
fi

[ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || fail "network namespaces take Linux and root"
command -v micromamba >/dev/null || fail "the clients come from conda-forge, which takes micromamba"
command -v ip >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends iproute2 >/dev/null; }

conda() { micromamba "$@" -y -q -c conda-forge --override-channels >&2; }

install_gcloud() { conda create -p "$1" "google-cloud-sdk=$2"; }

install_terraform_google() { conda create -p "$1" --no-deps "terraform-provider-google=$2"; }

# The SDK's package is named by its URL, which skips the solver: one of its dependencies, Resource Manager's client,
# is not always to be had. The SDK imports that and, when it is given a project, never calls it.
install_python_sdk() {
  conda create -p "$1" python=3.12 google-api-core-grpc 'pydantic<3' packaging proto-plus 'protobuf<7' 'google-auth>=2.47' \
    google-cloud-storage google-cloud-bigquery-core 'google-genai>=1.59,<2' docstring_parser grpc-google-iam-v1
  conda install -p "$1" "$(micromamba search -c conda-forge --override-channels "google-cloud-aiplatform=$2" | awk '$1 == "URL" { print $2 }')"
  echo 'ProjectsClient = None' >"$1/lib/python3.12/site-packages/google/cloud/resourcemanager.py"
}

need() { # NAME VERSION
  local dir=$tools/$1
  [ "$(cat "$dir/version" 2>/dev/null)" != "$2" ] || return 0
  echo "Installing $1 $2 from conda-forge" >&2
  rm -rf "$dir"
  "install_${1//-/_}" "$dir" "$2"
  echo "$2" >"$dir/version"
}
need gcloud 588.0.0
need python-sdk 1.142.0
need terraform-google 7.33.0

lab=$(mktemp -d)
trap 'rm -rf "$lab"' EXIT
cd "$root"
# Modules and Terraform can be fetched only out here.
terraform=$(internal/tools/get.sh terraform-only)
go list -deps . ./controller/cmd/ebb ./examples/... >/dev/null
go test -c -vet=off -tags clients -ldflags='-s -w' -o "$lab/tests" ./controller/vertex

env -i PATH="$PATH" HOME="$lab" TMPDIR="$lab" TF_ACC_TERRAFORM_PATH="$terraform" \
  GOPROXY=off GOCACHE="$(go env GOCACHE)" GOMODCACHE="$(go env GOMODCACHE)" GOFLAGS=-buildvcs=false \
  unshare --net --mount --pid --fork --mount-proc --kill-child "$root/internal/lab/clients.sh" --inside "$lab/tests" "$@" &
# The first process of a namespace ignores gentler signals.
trap 'kill -KILL $!; exit 130' INT TERM
wait $!
