{{/* The rules of a role that reads the facts of a cluster. */}}
{{- define "berth.factRules" -}}
- apiGroups: [""]
  resources: [namespaces, pods, replicationcontrollers, persistentvolumeclaims]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, persistentvolumes, limitranges, resourcequotas]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csidrivers, csinodes, csistoragecapacities]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, devicetaintrules]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims, resourceclaimtemplates]
  verbs: [get, list, watch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [list, watch]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch]
- apiGroups: [machine.openshift.io]
  resources: [machinesets]
  verbs: [list, watch]
- apiGroups: [cluster.x-k8s.io]
  resources: [machinedeployments, machinepools]
  verbs: [list, watch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources:
    - awsmachinetemplates
    - azuremachinetemplates
    - dockermachinetemplates
    - gcpmachinetemplates
    - hcloudmachinetemplates
    - openstackmachinetemplates
    - vspheremachinetemplates
  verbs: [list, watch]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [list, watch]
- apiGroups: [cloud.google.com]
  resources: [computeclasses]
  verbs: [list, watch]
# The limits of the node groups of EKS, GKE and AKS. Berth reads no other ConfigMap with this role.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [cluster-autoscaler-status]
  verbs: [list, watch]
- apiGroups: [kueue.x-k8s.io]
  resources: [localqueues, clusterqueues, resourceflavors]
  verbs: [list, watch]
- apiGroups: [apps.openshift.io]
  resources: [deploymentconfigs]
  verbs: [get, list, watch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch]
{{- /* A wildcard, or the core group with its Secrets, is no custom kind. */}}
{{- range .Values.extraRules }}
{{- if not (or (has "*" .apiGroups) (has "" .apiGroups)) }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [list, watch]
{{- end }}
{{- end }}
{{- end }}
