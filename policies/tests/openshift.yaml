apiVersion: berth/v1
kind: PolicyTest
metadata: {name: openshift}
spec:
  policies: [../openshift.yaml]
  cluster: [../../examples/cluster.yaml]
  cases:
    - name: the platform may have an empty selector
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: openshift-dns, annotations: {openshift.io/node-selector: ""}}
      expect: {deny: [], warn: []}
    - name: a project may not
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: my-openshift-app, annotations: {openshift.io/node-selector: ""}}
      expect: {deny: [namespace-empty-selector]}
    - name: an operator may run on the control plane
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: openshift-dns-operator}
        spec: {nodeSelector: {node-role.kubernetes.io/control-plane: ""}, tolerations: [{operator: Exists}]}
      expect: {deny: [], warn: []}
    - name: it may select the masters by their old label
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: openshift-etcd-operator}
        spec: {nodeSelector: {node-role.kubernetes.io/master: ""}, tolerations: [{operator: Exists}]}
      expect: {deny: [], warn: [no-matching-node]} # unlike OpenShift's, the example's nodes lack that label
    - name: the DeploymentConfig controller inherits the verdict
      as: {user: "system:serviceaccount:openshift-infra:deploymentconfig-controller"}
      object:
        apiVersion: v1
        kind: ReplicationController
        metadata:
          name: router-1
          ownerReferences: [{apiVersion: apps.openshift.io/v1, kind: DeploymentConfig, name: router, controller: true}]
        spec:
          selector: {app: router}
          template:
            spec: {containers: [{name: c, ports: [{containerPort: 22, hostPort: 22}]}]}
      expect: {deny: [], audit: [host-port-forbidden]}
    - name: so does a deployer pod, which has the template's selector and an owner that is no controller
      as: {user: "system:serviceaccount:openshift-infra:deployer-controller"}
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: router-1-deploy
          ownerReferences: [{apiVersion: v1, kind: ReplicationController, name: router-1}]
        spec: {nodeSelector: {node-role.kubernetes.io/control-plane: ""}, tolerations: [{operator: Exists}]}
      expect: {deny: [], audit: [control-plane-requested]}
