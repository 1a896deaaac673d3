# Takes the certificate from cert-manager.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
patches:
  - target: {kind: ".*WebhookConfiguration", name: berth}
    patch: |-
      - {op: add, path: /metadata/annotations, value: {cert-manager.io/inject-ca-from: berth-system/berth}}
  - target: {kind: Deployment, name: berth}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/0/args/5, value: --tls-secret=berth-tls}
      - {op: replace, path: /spec/template/spec/containers/0/args/5, value: --tls-cert=/etc/berth/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/6, value: --tls-key=/etc/berth/tls/tls.key}
      - {op: add, path: /spec/template/spec/containers/0/volumeMounts/-, value: {name: tls, mountPath: /etc/berth/tls, readOnly: true}}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: tls, secret: {secretName: berth-serving}}}
  - target: {name: berth-certificates}
    patch: |-
      $patch: delete
      apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata: {name: berth-certificates}
