# Refuses what Berth cannot judge. kube-system and berth-system stay exempt, so the cluster can always recover.
# The third validating webhook, for changes to quotas, classes and pools, goes on failing open.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ".*WebhookConfiguration", name: berth}
    patch: |-
      - {op: replace, path: /webhooks/0/failurePolicy, value: Fail}
      - {op: replace, path: /webhooks/1/failurePolicy, value: Fail}
