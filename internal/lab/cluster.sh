#!/bin/bash
# Runs the cluster tests on a real Kubernetes node: cluster.sh [TEST FLAG...]
#
# The node gets network, mount and process namespaces of its own, with no route out. They end with this script,
# and so does every Pod, bridge and firewall rule in them. No cluster that the machine knows of is touched.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
package=controller/pool/kube
node=10.99.0.1
export PATH=$PATH:/usr/sbin:/sbin

fail() { echo "cluster.sh: $*" >&2; exit 1; }

missing() {
  for tool in containerd runc iptables ip unshare openssl /usr/lib/cni/bridge; do command -v $tool >/dev/null || echo $tool; done
}

install_tools() {
  if [ -n "$(missing)" ] && command -v apt-get >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      containerd runc containernetworking-plugins iptables iproute2 util-linux openssl >/dev/null
  fi
  [ -z "$(missing)" ] || fail "cannot find or install:" $(missing)
}

# Modules and tools can be fetched only out here.
build() {
  cd "$root"
  for tool in terraform postgres; do internal/tools/get.sh $tool >/dev/null; done
  apiserver=$(internal/tools/get.sh kube-apiserver)
  PATH=$(dirname "$apiserver"):$PATH
  go list -deps . ./controller/cmd/ebb ./examples/... >/dev/null
  go test -c -vet=off -tags cluster -ldflags='-s -w' -o "$lab/tests" ./$package
  CGO_ENABLED=0 go build -ldflags='-s -w' -o "$lab/server" ./controller/pool/local/docker/testdata/server
}

clean_up() {
  for group in /sys/fs/cgroup/*/"$cgroup"; do
    # The kernel empties a group a moment after its processes have been killed.
    for _ in $(seq 50); do [ ! -d "$group" ] || find "$group" -depth -type d -exec rmdir {} + 2>/dev/null && break || sleep 0.1; done
  done
  rm -rf "$lab"
}

isolate() {
  hostname node1
  ip link set lo up
  ip link add node0 type bridge && ip address add $node/24 dev node0 && ip link set node0 up
  ip route add 10.96.0.0/24 dev node0 # Services
  # /sys still lists the machine's network devices.
  mkdir sys && mount -t sysfs sysfs sys
  for dir in class/net devices/virtual/net; do mount --bind sys/$dir /sys/$dir; done
  mount -t tmpfs tmpfs /run
  for dir in /var/log /var/lib/kubelet /var/lib/cni; do mkdir -p $dir "$lab$dir" && mount --bind "$lab$dir" $dir; done
  # The kubelet sets these for the whole machine unless they hold what it wants. It is shown plain files that do.
  for dir in /proc/sys/vm /proc/sys/kernel; do mount --bind $dir $dir && mount -o remount,bind,ro $dir; done
  for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    file=$(mktemp -p .) && echo "${setting#*=}" >"$file" && mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  for hierarchy in /sys/fs/cgroup/*/; do mkdir -p "$hierarchy$cgroup"; done
  for file in cpus mems; do cat /sys/fs/cgroup/cpuset/cpuset.$file >"/sys/fs/cgroup/cpuset/$cgroup/cpuset.$file"; done
}

# One key serves every component and the admin. Ebb itself gets a ServiceAccount's token.
configure() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=admin/O=system:masters \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node,IP:10.96.0.1" -keyout tls.key -out tls.crt 2>/dev/null
  cat >kubeconfig <<END
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
clusters: [{name: lab, cluster: {server: "https://127.0.0.1:6443", certificate-authority: tls.crt}}]
users: [{name: admin, user: {client-certificate: tls.crt, client-key: tls.key}}]
END
  cat >containerd.toml <<END
version = 2
root = "$lab/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "127.0.0.1:5000/pause:1" # the tests serve this registry
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$lab/cni" }
END
  mkdir cni && cat >cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: tls.crt}}
tlsCertFile: tls.crt
tlsPrivateKeyFile: tls.key
cgroupDriver: cgroupfs
cgroupRoot: /$cgroup
failSwapOn: false
resolvConf: /dev/null
volumePluginDir: $lab/volume-plugins
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
registryPullQPS: 0
END
}

start() { "$@" >"$1.log" 2>&1 & }

await() {
  for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return || sleep 0.25; done
  tail -n 15 ./*.log >&2
  fail "still failing: $*"
}

start_node() {
  start etcd --data-dir etcd --unsafe-no-fsync
  start containerd --config containerd.toml
  start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$node --service-cluster-ip-range=10.96.0.0/24 \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --client-ca-file=tls.crt --authorization-mode=RBAC \
    --service-account-issuer=https://node1 --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key \
    --kubelet-client-certificate=tls.crt --kubelet-client-key=tls.key --kubelet-preferred-address-types=InternalIP
  await kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
    --service-account-private-key-file=tls.key --root-ca-file=tls.crt
  start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
  start kubelet --kubeconfig=kubeconfig --config=kubelet.yaml --node-ip=$node
  start kube-proxy --kubeconfig=kubeconfig --cluster-cidr=10.244.0.0/24 --conntrack-max-per-core=0 --oom-score-adj=0
  await kubectl wait --for=condition=Ready node/node1 --timeout=5s
}

if [ "${1:-}" = --inside ]; then
  [ $$ = 1 ] || fail "--inside is for the script itself"
  lab=$2 cgroup=$(basename "$2")
  shift 2
  unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy KUBERNETES_SERVICE_HOST
  export KUBECONFIG=$lab/kubeconfig KUBECACHEDIR=$lab/cache EBB_LAB=$lab GOPROXY=off
  cd "$lab"
  isolate
  configure
  start_node
  kubectl version | tail -n 1
  cd "$root/$package"
  "$lab/tests" -test.timeout 15m -test.parallel 6 "$@"
  exit
fi

[ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ] || fail "a Kubernetes node takes Linux and root"
[ -d /sys/fs/cgroup/cpuset ] || fail "this node is set up for cgroup v1"
install_tools
lab=$(mktemp -d /tmp/ebb-cluster-XXXXXX) cgroup=$(basename "$lab")
trap clean_up EXIT
build
unshare --net --mount --pid --ipc --uts --fork --mount-proc --kill-child "$root/internal/lab/cluster.sh" --inside "$lab" "$@" &
# The first process of a namespace ignores gentler signals.
trap 'kill -KILL $!; exit 130' INT TERM
wait $!
