name: Berth
description: Checks where the pods of your manifests may land, and annotates the pull request.
inputs:
  paths:
    description: Files and folders to judge, one a line. Without any, the repository is judged as its berth.yaml says.
    default: ""
  policy:
    description: Policy files or folders, one a line.
    default: ""
  cluster:
    description: Snapshots of the cluster, one a line.
    default: ""
  exclude:
    description: Patterns to leave out, one a line.
    default: ""
  namespace:
    description: The namespace of manifests and charts that name none.
    default: ""
  render:
    description: false to build no chart or kustomization. true makes a missing helm or kustomize an error.
    default: ""
  values:
    description: Values files for the charts, one a line.
    default: ""
  set:
    description: KEY=VALUE for the charts, one a line.
    default: ""
  baseline:
    description: A file from `berth validate --write-baseline`, whose findings are left out.
    default: ""
  fail-on:
    description: deny or warn. Without it, what berth.yaml says, or else deny.
    default: ""
  sarif:
    description: Also write a SARIF report to this file.
    default: ""
runs:
  using: composite
  steps:
    - name: Install Berth unless it is on PATH
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action-install.sh"
    - name: Validate
      shell: bash
      # Inputs go through the environment, so that the shell never reads them as code.
      env:
        PATHS: ${{ inputs.paths }}
        POLICY: ${{ inputs.policy }}
        CLUSTER: ${{ inputs.cluster }}
        EXCLUDE: ${{ inputs.exclude }}
        NAMESPACE: ${{ inputs.namespace }}
        RENDER: ${{ inputs.render }}
        VALUES: ${{ inputs.values }}
        SET: ${{ inputs.set }}
        BASELINE: ${{ inputs.baseline }}
        FAIL_ON: ${{ inputs.fail-on }}
        SARIF: ${{ inputs.sarif }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
