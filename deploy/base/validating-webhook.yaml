# No caBundle or path here: Berth sets them, so that this file never changes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
webhooks:
  - name: validate.berth.berth-system.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, berth-system]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - pods
          - namespaces
          - namespaces/status
          - namespaces/finalize
          - podtemplates
          - replicationcontrollers
          - replicationcontrollers/scale
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources:
          - pods/eviction
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - deployments
          - deployments/scale
          - replicasets
          - replicasets/scale
          - statefulsets
          - statefulsets/scale
          - daemonsets
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - jobs
          - cronjobs
      - apiGroups: [policy]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - poddisruptionbudgets
      - apiGroups: [apps.openshift.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - deploymentconfigs
          - deploymentconfigs/scale
      - apiGroups: [argoproj.io]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources:
          - rollouts
          - rollouts/scale
  # Apart from the rest, since a match condition makes the API server convert each object that its webhook covers.
  - name: bindings.berth.berth-system.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, berth-system]
    matchConditions:
      - name: not-the-schedulers-binding
        expression: >-
          !(request.userInfo.username in ['system:kube-scheduler', 'system:serviceaccount:kube-system:kube-scheduler'])
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources:
          - pods/binding
          - bindings
  # Changes to what pods depend on. It always fails open: these objects must stay editable while Berth is down, and a
  # namespace cannot be deleted until its quotas and LimitRanges are.
  - name: changes.berth.berth-system.svc
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: berth
        namespace: berth-system
        port: 443
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, berth-system]
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources:
          - limitranges
          - resourcequotas
      - apiGroups: [scheduling.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE, DELETE]
        resources:
          - priorityclasses
      - apiGroups: [node.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE, DELETE]
        resources:
          - runtimeclasses
      - apiGroups: [storage.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE, DELETE]
        resources:
          - storageclasses
      - apiGroups: [karpenter.sh]
        apiVersions: [v1, v1beta1]
        operations: [UPDATE, DELETE]
        resources:
          - nodepools
