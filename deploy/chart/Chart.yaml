apiVersion: v2
name: berth
description: An admission webhook that decides where a pod may land
type: application
version: 0.3.0
appVersion: 0.3.0
# Match conditions are stable from 1.30 on.
kubeVersion: ">=1.30.0-0"
keywords: [admission, policy, scheduling]
