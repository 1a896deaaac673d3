# Each kind of value that a baseline or `accept` can hold. every-value.json is its baseline.
---
apiVersion: v1
kind: Pod
metadata: {name: no-terms, labels: {app: a}}
spec:
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}}}
---
apiVersion: v1
kind: Pod
metadata: {name: labels, labels: {app: a}}
spec:
  nodeSelector: {"a b": c, d: "e f", g: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: operators, labels: {app: a}}
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: a, operator: Is}
              - {key: a, operator: In}
              - {key: a, operator: Exists, values: [b]}
              - {key: a, operator: Gt}
              - {key: a, operator: Lt, values: [b]}
          - matchFields: [{key: a, operator: In, values: [b, c]}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 0, preference: {matchExpressions: [{key: a, operator: Exists}]}}]
---
apiVersion: v1
kind: Pod
metadata: {name: demands, labels: {app: a}}
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: a, operator: In, values: [b, c]}
              - {key: d, operator: NotIn, values: [e]}
              - {key: f, operator: Exists}
              - {key: g, operator: DoesNotExist}
              - {key: h, operator: Gt, values: ["1"]}
              - {key: i, operator: Lt, values: ["2"]}
---
apiVersion: v1
kind: Pod
metadata: {name: tolerations, labels: {app: a}}
spec:
  tolerations:
    - {value: a}
    - {key: a, operator: Exists, value: b}
    - {key: a, operator: Is}
    - {key: a, effect: Never}
    - {key: a, tolerationSeconds: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: blanket, labels: {app: a}}
spec:
  tolerations:
    - {operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node-role.kubernetes.io/control-plane}
---
apiVersion: v1
kind: Pod
metadata: {name: spreads, labels: {app: a}}
spec:
  topologySpreadConstraints:
    - {maxSkew: 0, topologyKey: a, whenUnsatisfiable: Never, nodeTaintsPolicy: Heed}
    - {topologyKey: b}
    - {maxSkew: 1, topologyKey: c, whenUnsatisfiable: ScheduleAnyway, minDomains: 2}
    - {maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: d, matchLabelKeys: [app]}
    - {maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: d, matchLabelKeys: [app], labelSelector: {matchLabels: {app: a}}}
---
apiVersion: v1
kind: Pod
metadata: {name: terms, labels: {app: a}}
spec:
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {labelSelector: {}}
        - {topologyKey: a, labelSelector: {}, matchLabelKeys: [app], mismatchLabelKeys: [app]}
        - {topologyKey: a, labelSelector: {matchExpressions: [{key: app, operator: Exists}]}, matchLabelKeys: [app]}
---
apiVersion: v1
kind: Pod
metadata: {name: peers, labels: {app: a}}
spec:
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, namespaces: [a]}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}, namespaces: [a, b, c]}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}, namespaces: [a, b, c, d, e, f]}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}, namespaceSelector: {}}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}, namespaceSelector: {matchLabels: {a: b}}}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}, namespaces: [a], namespaceSelector: {matchLabels: {a: b}}}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchExpressions: [{key: a, operator: In, values: [b, c]}, {key: d, operator: DoesNotExist}]}}
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchExpressions: [{key: a, operator: In, values: [a, b, c, d, e, f, g, h, i]}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: bypass, labels: {app: a}}
spec:
  nodeName: control-1
---
apiVersion: v1
kind: Pod
metadata: {name: ports, labels: {app: a}}
spec:
  containers: [{name: a, ports: [{hostPort: 22}, {hostPort: 53, protocol: UDP, hostIP: 10.0.0.1}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: too-large, labels: {app: a}}
spec:
  containers: [{name: a, resources: {requests: {cpu: 900}}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: a, annotations: {openshift.io/node-selector: "a=b,c=d"}}
---
apiVersion: v1
kind: Namespace
metadata: {name: b, annotations: {openshift.io/node-selector: "a!=b"}}
