#!/bin/bash
# Runs the tests that put agents on a network: hosts.sh [TEST FLAG...]
#
# They get network, mount and process namespaces of their own, with no route out. Those end with this script,
# and so does every host, bridge and process in them.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
export PATH=$PATH:/usr/sbin:/sbin

fail() { echo "hosts.sh: $*" >&2; exit 1; }

missing() {
  for tool in ip iptables unshare curl systemd-analyze; do command -v $tool >/dev/null || echo $tool; done
}

if [ "${1:-}" = --inside ]; then
  [ $$ = 1 ] || fail "--inside is for the script itself"
  tests=$2
  shift 2
  unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
  export GOPROXY=off
  ip link set lo up
  mount -t tmpfs tmpfs /run # where ip keeps the names of namespaces
  "$tests" -test.timeout 10m -test.v "$@" # not exec: this shell reaps the orphans
  exit
fi

[ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || fail "network namespaces take Linux and root"
if [ -n "$(missing)" ] && command -v apt-get >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends iproute2 iptables util-linux curl systemd >/dev/null
fi
[ -z "$(missing)" ] || fail "cannot find or install:" $(missing)

lab=$(mktemp -d)
trap 'rm -rf "$lab"' EXIT
cd "$root"
# Modules and Terraform can be fetched only out here.
internal/tools/get.sh terraform >/dev/null
go list -deps . ./controller/cmd/ebb ./examples/... >/dev/null
go test -c -vet=off -tags hosts -ldflags='-s -w' -o "$lab/tests" ./internal/lab

TMPDIR=$lab unshare --net --mount --pid --fork --mount-proc --kill-child "$root/internal/lab/hosts.sh" --inside "$lab/tests" "$@" &
# The first process of a namespace ignores gentler signals.
trap 'kill -KILL $!; exit 130' INT TERM
wait $!
