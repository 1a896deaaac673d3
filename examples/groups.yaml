# yaml-language-server: $schema=../policies/policy.schema.json
apiVersion: berth/v1
kind: Policy
metadata: {name: company}
spec:
  contact: "Ask in #platform."
  nodeGroups:
    - name: payments # the team stays in its pool, and others stay out
      selector: team=payments
      taints: ["team=payments:NoSchedule"]
      allow: [{namespaces: ["payments-*", monitoring]}]
      require: [{namespaces: ["payments-*"]}]
    - name: gpu # only for pods that request a GPU
      selector: pool=gpu
      taints: ["nvidia.com/gpu:NoSchedule"]
      allow: [{requests: [nvidia.com/gpu]}, {namespaces: [monitoring]}]
    - name: edge # only one namespace may tolerate this taint
      taints: ["dedicated=edge:NoSchedule"]
      allow: [{namespaces: [ingress]}]
    - name: spot # nothing with a claim
      selector: karpenter.sh/capacity-type=spot
      forbid: [{hasClaims: true}]
  overrides:
    - reason: Production survives the loss of a zone.
      match: {namespaces: ["*-prod"]}
      rules: {zone-not-survived: deny}
