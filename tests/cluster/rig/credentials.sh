#!/usr/bin/env bash
# Writes the cluster's certificates and kubeconfigs to /etc/kubernetes, which all nodes share.
set -euo pipefail
# shellcheck source=tests/cluster/rig/layout.sh
. /rig/layout.sh

# Without a version, kubeadm would ask the internet for the latest.
cat >/tmp/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "$(node_address 0)"}
nodeRegistration: {name: $(node_name 0), criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version --output=short | grep --only-matching '^v[0-9.]*')
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: "$service_range"}
apiServer: {certSANs: [$(docker_address 0)]}
END
kubeadm init phase certs all --config=/tmp/kubeadm.yaml >/dev/null
kubeadm init phase kubeconfig all --config=/tmp/kubeadm.yaml >/dev/null

write_kubeconfig() {
  kubeadm kubeconfig user --config=/tmp/kubeadm.yaml "${@:2}" >"/etc/kubernetes/$1.conf"
}
write_kubeconfig kube-proxy --client-name=system:kube-proxy
for index in "${!node_roles[@]}"; do
  write_kubeconfig "$(node_name "$index")" --client-name="system:node:$(node_name "$index")" --org=system:nodes
done
