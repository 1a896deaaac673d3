#!/usr/bin/env bash
# What a node runs from its first boot and after each restart: node.sh INDEX. Node 0 is the control plane.
set -euo pipefail
# shellcheck source=tests/cluster/rig/layout.sh
. /rig/layout.sh
index=$1
address=$(node_address "$index")
pki=/etc/kubernetes/pki

# The kernel is the host's. Only the network settings are this node's own.
shield_the_kernel() {
  mount --bind /proc/sys/net /proc/sys/net
  mount --rbind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  # A kubelet changes these unless they already read as it wants them.
  local setting
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    local stand_in
    stand_in=$(mktemp --tmpdir=/run)
    echo "${setting#*=}" >"$stand_in"
    mount --bind "$stand_in" "/proc/sys/${setting%=*}"
  done
}

# The container sees only its own cgroup, and makes those of its pods below it.
delegate_cgroups() {
  local hierarchy
  for hierarchy in $(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET); do
    mount -o remount,bind,rw "$hierarchy"
  done
  [ -f /sys/fs/cgroup/cgroup.controllers ] || return 0
  # Under cgroup v2, a group can hand its controllers down only while it has no process of its own.
  mkdir -p /sys/fs/cgroup/node
  echo 1 >/sys/fs/cgroup/node/cgroup.procs
  echo $$ >/sys/fs/cgroup/node/cgroup.procs
  sed -E 's/[a-z_]+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
}

join_the_network() {
  # Not every kernel has what iptables needs to run on nftables.
  update-alternatives --quiet --set iptables /usr/sbin/iptables-legacy
  update-alternatives --quiet --set ip6tables /usr/sbin/ip6tables-legacy
  if [ "$family" = ipv6 ]; then
    echo 0 >/proc/sys/net/ipv6/conf/all/disable_ipv6
    echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
    ip address add "$address/64" dev eth0 nodad
  fi
  # There is no default route, and kube-proxy only sees packets that have a route.
  ip route add "$service_range" dev eth0
  local other
  for other in "${!node_roles[@]}"; do
    [ "$other" = "$index" ] || ip route add "$(pod_range "$other")" via "$(node_address "$other")"
  done
  mkdir -p /etc/cni/net.d
  sed "s|POD_RANGE|$(pod_range "$index")|; s|ANYWHERE|$anywhere|" /rig/cni.json >/etc/cni/net.d/pods.conflist
}

# Restarts a program as an init system would. Its log is /var/log/PROGRAM.log.
keep_running() {
  (
    while true; do
      "$@" || sleep 1
    done
  ) >>"/var/log/$1.log" 2>&1 &
}

start_control_plane() {
  keep_running etcd --data-dir=/var/lib/etcd
  keep_running kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$address" \
    --service-cluster-ip-range="$service_range" --allow-privileged \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction \
    --client-ca-file=$pki/ca.crt --tls-cert-file=$pki/apiserver.crt --tls-private-key-file=$pki/apiserver.key \
    --kubelet-client-certificate=$pki/apiserver-kubelet-client.crt \
    --kubelet-client-key=$pki/apiserver-kubelet-client.key --kubelet-preferred-address-types=InternalIP \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file=$pki/sa.pub --service-account-signing-key-file=$pki/sa.key
  keep_running kube-controller-manager --kubeconfig=/etc/kubernetes/controller-manager.conf --leader-elect=false \
    --use-service-account-credentials --root-ca-file=$pki/ca.crt --service-account-private-key-file=$pki/sa.key
  keep_running kube-scheduler --kubeconfig=/etc/kubernetes/scheduler.conf --leader-elect=false
}

start_node() {
  local taints=
  [ "$index" != 0 ] || taints=node-role.kubernetes.io/control-plane:NoSchedule
  keep_running containerd --config=/rig/containerd.toml
  keep_running kubelet --config=/rig/kubelet.yaml --kubeconfig="/etc/kubernetes/$HOSTNAME.conf" \
    --node-ip="$address" --register-with-taints="$taints"
  # The zeros leave the settings of connection tracking alone.
  keep_running kube-proxy --kubeconfig=/etc/kubernetes/kube-proxy.conf --bind-address="$address" --oom-score-adj=0 \
    --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
}

shield_the_kernel
delegate_cgroups
mount --make-rshared /
join_the_network
[ "$index" != 0 ] || start_control_plane
start_node
wait
