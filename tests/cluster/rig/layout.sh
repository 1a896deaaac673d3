# shellcheck shell=bash disable=SC2034
# The nodes, their images and their addresses, for the host and for the nodes themselves.

cluster=berth-test
node_roles=(control-plane worker-1 worker-2 worker-3)
node_image=$cluster/node
# It is the pause image too, which containerd.toml names.
busybox_image=$cluster/busybox:1
berth_repository=$cluster/berth
# What nodes, pods and Services use. The host always talks to the API server over IPv4.
family=${IP_FAMILY:-ipv4}
# Docker drops whatever is not from and to its network's range, so the pods' ranges lie within it.
docker_range=10.213.0.0/16

node_name() { echo "$cluster-${node_roles[$1]}"; }
docker_address() { echo "10.213.0.1$1"; }

if [ "$family" = ipv6 ]; then
  anywhere=::/0
  service_range=fd00:214::/112
  node_address() { echo "fd00:213::1$1"; }
  pod_range() { echo "fd00:213:1$1::/64"; }
else
  anywhere=0.0.0.0/0
  service_range=10.214.0.0/16
  node_address() { docker_address "$1"; }
  pod_range() { echo "10.213.1$1.0/24"; }
fi
