#!/usr/bin/env bash
# Installs the programs of cluster.sh, and Helm. Quick when there is nothing to do.
set -euo pipefail
cd "$(dirname "$0")/../.."
source scripts/lib/system.sh
PATH=$PATH:/usr/sbin:/sbin

missing=()
for need in containerd:containerd runc:runc /usr/lib/cni/bridge:containernetworking-plugins busybox:busybox-static \
  iptables:iptables ip:iproute2 openssl:openssl; do
  command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if ((${#missing[@]})); then
  install_packages "${missing[@]}" || fail "The test cluster needs these Debian packages: ${missing[*]}."
fi
install_from_conda_forge kubernetes kubernetes-{server,node,client}=1.34 kubernetes-helm etcd coredns
