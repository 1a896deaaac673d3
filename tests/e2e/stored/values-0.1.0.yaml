image:
  repository: berth
  # Defaults to the chart's appVersion.
  tag: ""
  pullSecrets: []

# With autoscaling, the fewest.
replicas: 2
autoscaling:
  enabled: false
  maxReplicas: 6
  cpuPercent: 80

# The `spec` of the cluster's policy; see docs/policy.md.
policy:
  maxAction: deny
# Whole policy files beneath it, in name order: --set-file policyLayers.strict=policies/strict.yaml
policyLayers: {}

# Ignore admits what Berth cannot judge; Fail refuses it.
failurePolicy: Ignore
timeoutSeconds: 3
# Left out of both webhooks, besides kube-system and Berth's own.
exemptNamespaces: []
# Further rules of the validating webhook, for the policy's workloadKinds.
extraRules: []

certificates:
  # berth, cert-manager or openshift
  source: berth
# A ConfigMap whose ca.crt signs the API server's client certificate. If set, no one else can send reviews.
clientCAConfigMap: ""

# docs/performance.md says how the memory request was chosen.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ""
# Further flags of `berth serve`.
extraArgs: []
