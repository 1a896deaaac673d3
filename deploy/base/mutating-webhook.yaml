# No caBundle or path here: Berth sets them, so that this file never changes.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
webhooks:
  - name: mutate.berth.berth-system.svc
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
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources:
          - pods
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - namespaces
          - namespaces/status
          - namespaces/finalize
  # Gives a Binding the uid of its pod, so that it cannot bind another pod of that name than the one that is judged.
  - name: mutate-bindings.berth.berth-system.svc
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
