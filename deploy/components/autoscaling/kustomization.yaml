# Adds replicas under load.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - autoscaler.yaml
patches:
  - target: {kind: Deployment, name: berth}
    patch: |-
      - {op: remove, path: /spec/replicas}
