apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - rbac-certificates.yaml
  - rbac-pins.yaml
  - rbac-webhooks.yaml
  - policy.yaml
  - deployment.yaml
  - service.yaml
  - budget.yaml
  - validating-webhook.yaml
  - mutating-webhook.yaml
  - selector-guard.yaml
