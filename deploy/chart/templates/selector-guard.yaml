{{- if include "berth.guardsSelectors" . }}
# While no replica answers, this refuses a pod that lacks its namespace's node selector. Its controller tries again.
# Berth switches it on by an annotation of the MutatingWebhookConfiguration, so it ends when that is deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-selector-guard
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ include "berth.namespace" . }}]
  variables:
    - name: selector
      expression: >-
        namespaceObject.metadata.?annotations[?'scheduler.alpha.kubernetes.io/node-selector']
        .or(namespaceObject.metadata.?annotations[?'openshift.io/node-selector'])
        .or(params.metadata.?annotations[?'berth/default-node-selector']).orValue('')
    - name: pairs
      expression: variables.selector.split(',').map(pair, pair.split('=').map(part, part.trim()))
    # A selector that does not parse imposes nothing, and of a key that stands twice either value will do.
    - name: hasSelector
      expression: >-
        variables.pairs.exists(pair, size(pair) != 2) || variables.pairs.all(pair,
        [pair[0], object.spec.?nodeSelector[?pair[0]].orValue('=')] in variables.pairs)
    - name: isOn
      expression: params.metadata.?annotations[?'berth/selector-guard'].orValue('') == 'on'
    # Berth gives this label to a pod that it leaves without the selector, so that its own verdict is what counts.
    - name: wasSeenByBerth
      expression: object.metadata.?labels[?'berth/lacks-namespace-selector'].hasValue()
    # Berth cannot start without the pod network, whose agents may be in any namespace.
    - name: isPartOfTheCluster
      expression: >-
        request.userInfo.username.startsWith('system:node:')
        || object.spec.?priorityClassName.orValue('').startsWith('system-')
        || (object.spec.?hostNetwork.orValue(false)
        && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'))
    # What the webhook's own selectors leave out would never get the selector.
    - name: isForBerth
      expression: >-
        params.webhooks.exists(hook, hook.name.startsWith('mutate.') && !has(hook.matchConditions) && [
        [dyn(hook.namespaceSelector), dyn(namespaceObject.metadata.?labels.orValue({}))],
        [dyn(hook.objectSelector), dyn(object.metadata.?labels.orValue({}))]].all(test,
        test[0].?matchLabels.orValue({}).all(key, key in test[1] && test[1][key] == test[0].matchLabels[key])
        && test[0].?matchExpressions.orValue([]).all(term, (term.operator in ['In', 'Exists'])
        == (term.key in test[1] && (!has(term.values) || test[1][term.key] in term.values)))))
  validations:
    - expression: >-
        variables.selector == '' || variables.hasSelector || !variables.isOn || variables.wasSeenByBerth
        || variables.isPartOfTheCluster || !variables.isForBerth
      reason: Forbidden
      message: >-
        Berth did not answer, so the pod lacks its namespace's node selector.
        Try again, or put that selector into the pod's nodeSelector.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-selector-guard
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
spec:
  policyName: berth-selector-guard
  validationActions: [Deny]
  paramRef:
    name: berth
    parameterNotFoundAction: Allow
{{- end }}
