# yaml-language-server: $schema=policy.schema.json
# For OpenShift. Set `defaultNodeSelector` in a layer of your own to the value that the cluster has.
apiVersion: berth/v1
kind: Policy
metadata:
  name: openshift
spec:
  # Lists replace, so this repeats the default.
  trustedControllers:
    - system:kube-controller-manager
    - system:kube-scheduler
    - system:serviceaccount:kube-system:cronjob-controller
    - system:serviceaccount:kube-system:daemon-set-controller
    - system:serviceaccount:kube-system:deployment-controller
    - system:serviceaccount:kube-system:generic-garbage-collector
    - system:serviceaccount:kube-system:job-controller
    - system:serviceaccount:kube-system:kube-scheduler
    - system:serviceaccount:kube-system:replicaset-controller
    - system:serviceaccount:kube-system:replication-controller
    - system:serviceaccount:kube-system:statefulset-controller
    - system:serviceaccount:openshift-infra:deployer-controller
    - system:serviceaccount:openshift-infra:deploymentconfig-controller
  overrides:
    - reason: OpenShift's own components go wherever they are needed. Tenants cannot request these project names.
      match:
        namespaces: [openshift, "openshift-*"]
      rules:
        namespace-empty-selector: ignore
        namespace-control-plane: ignore
        control-plane-requested: ignore
        control-plane-tolerated: ignore
        control-plane-reachable: ignore
        node-group-forbidden: ignore
        node-group-required: ignore
        cordon-tolerated: ignore
        node-name-set: ignore
        node-name-bypass: ignore
        host-network-used: ignore
        host-port-forbidden: ignore
        label-deprecated: ignore # the platform still selects `node-role.kubernetes.io/master`, and labels its nodes so
