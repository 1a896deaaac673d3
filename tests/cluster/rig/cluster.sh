# shellcheck shell=bash
# Source this to start and remove a cluster whose nodes are containers on a private network.

# shellcheck source=tests/cluster/rig/layout.sh
. tests/cluster/rig/layout.sh
# Everything that is made gets this label, and only what has it is removed.
label=berth-test-cluster
# What it takes to run containers. --privileged would give more, and fails on an engine that lacks any capability.
node_privileges=(
  --cap-add SYS_ADMIN --cap-add NET_ADMIN --cap-add SYS_PTRACE --cap-add SYSLOG --device /dev/kmsg:/dev/kmsg:r
  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
)

# Only one run at a time can have it, so whoever has made it owns all that has the label.
claim_network() {
  if is_left_by_a_killed_run; then
    echo "Removing the cluster of a run that was killed." >&2
    remove_cluster
  fi
  if ! docker network create --label "$label" --label "host=$HOSTNAME" --label "pid=$$" \
    --internal --subnet "$docker_range" "$cluster" >/dev/null; then
    echo "If an earlier run has left its cluster, and none is using it, remove it:" >&2
    echo "  bash -c '. tests/cluster/rig/cluster.sh && remove_cluster'" >&2
    return 1
  fi
}

# Several machines may share one Docker engine. Only this machine's processes can be seen to be gone.
is_left_by_a_killed_run() {
  local host pid
  read -r host pid < <(docker network inspect --format '{{.Labels.host}} {{.Labels.pid}}' "$cluster" 2>/dev/null) &&
    [ "$host" = "$HOSTNAME" ] && [ ! -d "/proc/$pid" ]
}

# start_cluster KUBECONFIG
start_cluster() {
  local kubeconfig=$1 program index
  local common=(--label "$label" --env "IP_FAMILY=$family" --volume "$cluster:/etc/kubernetes")
  common+=(--volume "$PWD/tests/cluster/rig:/rig:ro")
  for program in etcd kube-apiserver kube-controller-manager kube-scheduler kubeadm kubelet kube-proxy; do
    common+=(--volume "$(realpath "$(command -v "$program")"):/usr/local/bin/$program:ro")
  done

  docker volume create --label "$label" "$cluster" >/dev/null
  docker run --rm --network=none "${common[@]}" "$node_image" /rig/credentials.sh
  for index in "${!node_roles[@]}"; do
    # The runtime's overlays need a real file system under /var.
    docker run --detach --name "$(node_name "$index")" --hostname "$(node_name "$index")" "${common[@]}" \
      "${node_privileges[@]}" --cgroupns=private --init --volume /var --tmpfs /run:exec --tmpfs /tmp \
      --network "$cluster" --ip "$(docker_address "$index")" \
      "$node_image" /rig/node.sh "$index" >/dev/null
  done

  (umask 077 && docker exec "$(node_name 0)" cat /etc/kubernetes/super-admin.conf >"$kubeconfig")
  local kubectl=(kubectl --kubeconfig "$kubeconfig")
  "${kubectl[@]}" config set-cluster kubernetes --server "https://$(docker_address 0):6443" >/dev/null
  wait_for_nodes "$kubeconfig"
  "${kubectl[@]}" label node "$(node_name 0)" node-role.kubernetes.io/control-plane= >/dev/null
  # For `kubectl logs` and `kubectl exec`.
  "${kubectl[@]}" create clusterrolebinding kubelet-api --clusterrole system:kubelet-api-admin \
    --user kube-apiserver-kubelet-client >/dev/null
}

wait_for_nodes() {
  local index nodes=() deadline=$((SECONDS + 60))
  for index in "${!node_roles[@]}"; do
    nodes+=("node/$(node_name "$index")")
  done
  until kubectl --kubeconfig "$1" wait --for=condition=Ready --timeout=5s "${nodes[@]}" >/dev/null 2>&1; do
    if [ $SECONDS -gt $deadline ]; then
      echo "The nodes did not become Ready." >&2
      print_node_logs >&2
      return 1
    fi
    sleep 1
  done
}

print_node_logs() {
  local node
  for node in $(docker ps --all --format '{{.Names}}' --filter "label=$label"); do
    echo "== $node"
    docker logs "$node"
    docker exec "$node" sh -c 'tail -n 10 /var/log/*.log' || true
  done
}

# load_images IMAGE...
load_images() {
  local node
  for node in $(docker ps --quiet --filter "label=$label"); do
    docker save "$@" | docker exec --interactive "$node" ctr --namespace k8s.io images import - >/dev/null
  done
}

remove_cluster() {
  docker ps --all --quiet --filter "label=$label" | xargs --no-run-if-empty docker rm --force --volumes >/dev/null
  docker volume ls --quiet --filter "label=$label" | xargs --no-run-if-empty docker volume rm >/dev/null
  docker network ls --quiet --filter "label=$label" | xargs --no-run-if-empty docker network rm >/dev/null
}

# Those that a kubelet, kube-proxy or a network plugin would change.
kernel_settings() {
  local folder=/proc/sys
  grep --no-messages '' $folder/vm/{overcommit_memory,panic_on_oom} $folder/kernel/{panic,panic_on_oops,keys/root_*} \
    $folder/net/ipv4/{ip_forward,conf/all/*} $folder/net/ipv6/conf/all/forwarding $folder/net/bridge/* \
    $folder/net/netfilter/nf_conntrack_{max,buckets,tcp_*} $folder/fs/{inotify/*,nr_open,file-max} || true
}
