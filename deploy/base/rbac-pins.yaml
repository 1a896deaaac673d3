# For the ConfigMap in which Berth notes the node that has each hostPath volume's data.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-pins
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [berth-pins]
    verbs: [get, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-pins
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-pins
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: berth-system
