name: Berth
description: Checks where the pods of your manifests may land, and annotates the pull request.
inputs:
  paths:
    description: Files and folders to judge, one a line.
    default: .
  policy:
    description: Policy files or folders, one a line.
    default: ""
  cluster:
    description: Snapshots of the cluster, one a line.
    default: ""
  exclude:
    description: Patterns to leave out, one a line.
    default: ""
  fail-on:
    description: deny or warn.
    default: deny
  sarif:
    description: Also write a SARIF report to this file.
    default: ""
runs:
  using: composite
  steps:
    - name: Install Berth unless it is on PATH
      shell: bash
      run: command -v berth || cargo install --locked --path "$GITHUB_ACTION_PATH"
    - name: Validate
      shell: bash
      # Inputs go through the environment, so that the shell never reads them as code.
      env:
        PATHS: ${{ inputs.paths }}
        POLICY: ${{ inputs.policy }}
        CLUSTER: ${{ inputs.cluster }}
        EXCLUDE: ${{ inputs.exclude }}
        FAIL_ON: ${{ inputs.fail-on }}
        SARIF: ${{ inputs.sarif }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action.sh"
