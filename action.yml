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
  live:
    description: true to read the cluster that the job's kubeconfig names.
    default: ""
  kubeconfig:
    description: The path of a kubeconfig file, and not its text. It implies `live`.
    default: ""
  context:
    description: The kubeconfig context to use. It implies `live`.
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
    description: A file from `berth validate --write-baseline`, whose findings are left out. Not with `plan`.
    default: ""
  fail-on:
    description: deny or warn. Without it, what berth.yaml says, or else deny. Not with `plan`.
    default: ""
  sarif:
    description: Also write a SARIF report to this file.
    default: ""
  plan:
    description: true to run `berth plan` in place of `berth validate`, and add the plan to the job's summary.
    default: ""
  base:
    description: With `plan`, the revision or folder to compare with. Without it, the pull request's base commit.
    default: ""
  comment:
    description: With `plan`, also append the plan to this file, as Markdown for a comment.
    default: ""
runs:
  using: composite
  steps:
    - name: Install Berth unless it is on PATH
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action-install.sh"
    - name: Validate or plan
      shell: bash
      # Inputs go through the environment, so that the shell never reads them as code.
      env:
        PATHS: ${{ inputs.paths }}
        POLICY: ${{ inputs.policy }}
        CLUSTER: ${{ inputs.cluster }}
        LIVE: ${{ inputs.live }}
        # Not KUBECONFIG: an empty input would hide the job's own.
        KUBECONFIG_FILE: ${{ inputs.kubeconfig }}
        CONTEXT: ${{ inputs.context }}
        EXCLUDE: ${{ inputs.exclude }}
        NAMESPACE: ${{ inputs.namespace }}
        RENDER: ${{ inputs.render }}
        VALUES: ${{ inputs.values }}
        SET: ${{ inputs.set }}
        BASELINE: ${{ inputs.baseline }}
        FAIL_ON: ${{ inputs.fail-on }}
        SARIF: ${{ inputs.sarif }}
        PLAN: ${{ inputs.plan }}
        BASE: ${{ inputs.base }}
        COMMENT: ${{ inputs.comment }}
        PULL_REQUEST_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_REQUEST_HEAD: ${{ github.event.pull_request.head.sha }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
