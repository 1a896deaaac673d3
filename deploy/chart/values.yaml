# README.md describes each value.

image:
  repository: berth
  tag: ""
  digest: ""
  pullPolicy: ""
  pullSecrets: []

replicas: 2
autoscaling:
  enabled: false
  maxReplicas: 6
  cpuPercent: 80

# The `spec` of a policy. It lies over the layers, so whatever it says, they cannot change.
policy: {}
# Whole policy files, in name order: --set-file policyLayers.strict=policies/strict.yaml
policyLayers: {}

# Ignore admits what Berth cannot judge; Fail refuses it.
failurePolicy: Ignore
timeoutSeconds: 3
exemptNamespaces: []
extraRules: []
webhooks:
  mutating: true
  managed: true
  namespaceSelector: {}
  objectSelector: {}
  annotations: {}

certificates:
  # berth, cert-manager or openshift
  source: berth
clientCAConfigMap: ""

port: 8443
hostNetwork: false
networkPolicy:
  enabled: false
  ingressFrom: []
  egress: []

serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
prometheusRule:
  enabled: false
  labels: {}

# Audits the cluster at an interval, and serves the findings as metrics: docs/monitor.md
monitor:
  enabled: false
  interval: 5m
  allowAnonymous: false
  tokenSecret: ""
  dashboard: true
  resources:
    requests:
      cpu: 50m
      memory: 128Mi
    limits:
      memory: 1536Mi
  extraArgs: []

# docs/performance.md says how to size the memory.
resources:
  requests:
    cpu: 100m
    memory: 160Mi
  limits:
    memory: 512Mi

nodeSelector:
  kubernetes.io/os: linux
# A replica on a lost node is replaced after 30 s, and not after Kubernetes' 5 minutes.
tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
affinity: {}
# If empty, the replicas prefer different nodes and zones.
topologySpreadConstraints: []
priorityClassName: ""

commonLabels: {}
commonAnnotations: {}
podLabels: {}
podAnnotations: {}
extraArgs: []

tests:
  namespace: default
