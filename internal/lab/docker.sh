#!/bin/bash
# Runs the container tests on a real Docker engine: docker.sh [bench] [TEST FLAG...]
#
# The engine gets network, mount and process namespaces of its own, with no route out. They end with this script,
# and so does every container, bridge and firewall rule in them. An engine that the machine runs is not touched.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
package=controller/pool/local/docker
export PATH=$PATH:/usr/sbin:/sbin

fail() { echo "docker.sh: $*" >&2; exit 1; }

missing() {
  for tool in dockerd docker containerd runc iptables ip unshare; do command -v $tool >/dev/null || echo $tool; done
}

install_tools() {
  if [ -n "$(missing)" ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends docker.io iptables iproute2 util-linux >/dev/null
  fi
  [ -z "$(missing)" ] || fail "cannot find or install:" $(missing)
}

# Modules and Terraform can be fetched only out here.
build() {
  cd "$root"
  internal/tools/get.sh terraform >/dev/null
  go list -deps . ./controller/cmd/ebb ./examples/... >/dev/null
  go test -c -vet=off -tags hosts -ldflags='-s -w' -o "$lab/tests" ./$package
  CGO_ENABLED=0 go build -ldflags='-s -w' -o "$lab/server" ./$package/testdata/server
}

clean_up() {
  for group in /sys/fs/cgroup/"$cgroup" /sys/fs/cgroup/*/"$cgroup"; do
    [ ! -d "$group" ] || find "$group" -depth -type d -exec rmdir {} + || true
  done
  rm -rf "$lab"
}

isolate() {
  ip link set lo up
  # /sys still lists the machine's network devices, and the engine looks for its own there.
  mkdir "$lab/sys" && mount -t sysfs sysfs "$lab/sys"
  for dir in class/net devices/virtual/net; do mount --bind "$lab/sys/$dir" "/sys/$dir"; done
  mount -t tmpfs tmpfs /run
}

start_engine() {
  # With this on its PATH the engine accepts requests for GPUs. It adds no device.
  mkdir "$lab/bin" && printf '#!/bin/sh\ncat >/dev/null\n' >"$lab/bin/nvidia-container-runtime-hook"
  chmod +x "$lab/bin/nvidia-container-runtime-hook"
  echo '{}' >"$lab/daemon.json"
  PATH=$lab/bin:$PATH unshare --mount sh -ec 'for dir in /etc/docker /opt; do mkdir -p $dir; mount -t tmpfs tmpfs $dir; done; exec "$@"' - \
    dockerd --host "$DOCKER_HOST" --config-file "$lab/daemon.json" --data-root "$lab/data" --dns 127.0.0.1 \
    --cgroup-parent "/$cgroup" --exec-opt native.cgroupdriver=cgroupfs >"$lab/engine.log" 2>&1 &
  for _ in $(seq 300); do
    docker version >/dev/null 2>&1 && return
    kill -0 $! 2>/dev/null || break
    sleep 0.1
  done
  tail -n 30 "$lab/engine.log" >&2
  fail "the engine did not start"
}

if [ "${1:-}" = --inside ]; then
  [ $$ = 1 ] || fail "--inside is for the script itself"
  lab=$2 cgroup=$(basename "$2")
  shift 2
  unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy DOCKER_CONTEXT DOCKER_TLS_VERIFY
  export DOCKER_HOST=unix://$lab/docker.sock DOCKER_CONFIG=$lab/client EBB_LAB_SERVER=$lab/server GOPROXY=off
  isolate
  start_engine
  docker version --format 'Docker engine {{.Server.Version}}, client {{.Client.Version}}'
  cd "$root/$package"
  "$lab/tests" -test.timeout 15m "$@"
  exit
fi

[ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || fail "a Docker engine takes Linux and root"
if [ "${1:-}" = bench ]; then
  shift
  set -- -test.run '^$' -test.bench . -test.benchtime 20x "$@"
fi
install_tools
lab=$(mktemp -d /tmp/ebb-docker-XXXXXX) cgroup=$(basename "$lab")
trap clean_up EXIT
build
unshare --net --mount --pid --ipc --fork --mount-proc --kill-child "$root/internal/lab/docker.sh" --inside "$lab" "$@" &
# The first process of a namespace ignores gentler signals.
trap 'kill -KILL $!; exit 130' INT TERM
wait $!
