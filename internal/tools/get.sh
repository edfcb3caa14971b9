#!/bin/sh
# Prints the path of a tool, and first installs it under .cache/tools if the machine has none.
set -eu
tools=$(cd "$(dirname "$0")/../.." && pwd)/.cache/tools

have() { command -v "$1" || { [ -x "$tools/$1/bin/$1" ] && echo "$tools/$1/bin/$1"; }; }

from_conda() { # NAME PACKAGE...
  command -v micromamba >/dev/null || return 1
  name=$1 && shift
  echo "Installing $* from conda-forge" >&2
  micromamba create -y -q -p "$tools/$name" -c conda-forge --override-channels "$@" >&2 && echo "$tools/$name/bin/$name"
}

# Unpacks the first of the packages that exists, which needs no root and starts no service.
from_debian() ( # NAME PACKAGE...
  name=$1 && shift
  command -v apt-get >/dev/null && mkdir -p "$tools/$name/lists/partial" && cd "$tools/$name" || exit
  echo "Unpacking $name from the system's package archive" >&2
  apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/lists"
  $apt update >&2 || exit
  for package; do $apt download "$package" >&2 && break; done
  dpkg-deb -x ./*.deb . && rm -rf ./*.deb lists && ln -sfn usr/bin bin && have "$name"
)

# For a program that needs its libraries installed too, and therefore root.
from_apt() { # NAME
  [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || return 1
  echo "Installing $1 with apt" >&2
  apt-get update -qq >&2 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1" >/dev/null && have "$1"
}

from_go() { # NAME PACKAGE@VERSION
  echo "Building $2" >&2
  GOBIN="$tools/$1/bin" go install "$2" >&2 && echo "$tools/$1/bin/$1"
}

# OpenTofu replaces one of its modules, which `go install` does not allow, so it gets a module of its own.
build_tofu() (
  echo "Building OpenTofu, which takes a few minutes once. Installing terraform or tofu avoids this." >&2
  mkdir -p "$tools/tofu/bin" && cd "$tools/tofu" || exit
  cat >go.mod <<EOF
module tofu

go 1.26

require github.com/opentofu/opentofu v1.11.5

replace github.com/hashicorp/hcl/v2 v2.20.1 => github.com/opentofu/hcl/v2 v2.20.2-0.20251021132045-587d123c2828
EOF
  go build -mod=mod -o bin/tofu github.com/opentofu/opentofu/cmd/tofu >&2 && echo "$tools/tofu/bin/tofu"
)

recent() { CHECKPOINT_DISABLE=1 "$1" version 2>/dev/null | grep -Eq '^Terraform v1\.(1[4-9]|[2-9][0-9])' && command -v "$1"; }

# The C compiler for Linux on the other of amd64 and arm64.
cross_gcc() {
  if [ "$(uname -m)" = x86_64 ]; then set -- aarch64 linux-aarch64; else set -- x86_64 linux-64; fi
  have "$1-linux-gnu-gcc" && return
  cc=$1-conda-linux-gnu-gcc
  # As it comes, conda's makes each program look for libraries in the compiler's own folder, wherever it later runs.
  { [ -x "$tools/$cc/bin/$cc" ] || from_conda "$cc" "gcc_impl_$2" >/dev/null; } &&
    sed -i 's/-rpath [^ }]*//g' "$tools/$cc"/lib/gcc/*/*/*specs && echo "$tools/$cc/bin/$cc" ||
    { echo "Debian and Ubuntu have it as gcc-$(echo "$1" | tr _ -)-linux-gnu." >&2; return 1; }
}

case ${1:-} in
  terraform) have terraform || have tofu || from_conda terraform terraform=1.15.5 || build_tofu ;;
  # For the tests and the reference pages of list resources, which OpenTofu and Terraform before 1.14 lack.
  terraform-only) recent terraform || recent "$tools/terraform/bin/terraform" || from_conda terraform terraform=1.15.5 ;;
  tofu) have tofu || from_conda tofu opentofu=1.11.5 || build_tofu ;;
  goreleaser) have goreleaser || from_conda goreleaser goreleaser=2.11.2 || from_go goreleaser github.com/goreleaser/goreleaser/v2@v2.17.0 ;;
  actionlint) have actionlint || from_conda actionlint actionlint || from_go actionlint github.com/rhysd/actionlint/cmd/actionlint@v1.7.12 ;;
  cross-gcc) cross_gcc ;;
  golangci-lint) have golangci-lint || from_conda golangci-lint golangci-lint=2.12.2 ||
    from_go golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2 ;;
  tfplugindocs) have tfplugindocs || from_go tfplugindocs github.com/hashicorp/terraform-plugin-docs/cmd/tfplugindocs@v0.25.0 ;;
  traefik | wrk) have "$1" || from_conda "$1" "$1" ;;
  # Debian keeps nginx off an ordinary user's PATH.
  nginx) PATH=$PATH:/usr/sbin && have nginx || from_conda nginx nginx ;;
  # Debian keeps the server off PATH, in a folder for each version.
  postgres) PATH=$PATH$(printf :%s /usr/lib/postgresql/*/bin) && have postgres || from_conda postgres postgresql ;;
  # etcd, kubectl and the rest of a node are beside it.
  kube-apiserver) have kube-apiserver ||
    from_conda kube-apiserver etcd kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 ;;
  prometheus) have prometheus || from_debian prometheus prometheus ;;
  # conda-forge has none, and Debian 12 has it in the server's package.
  promtool) have promtool || from_debian promtool promtool prometheus ;;
  chromium) have chromium || have google-chrome || from_apt chromium ;;
  llama-server) have llama-server || from_conda llama-server 'llama.cpp=*=cpu*' ;;
  *) echo "usage: $0 terraform|terraform-only|tofu|goreleaser|actionlint|cross-gcc|golangci-lint|tfplugindocs|traefik|wrk|nginx|postgres|kube-apiserver|prometheus|promtool|chromium|llama-server" >&2; exit 2 ;;
esac || { echo "Cannot find or install $1. Put it on PATH and try again." >&2; exit 1; }
