name: ci
on:
  push:
    branches: [main]
  pull_request:
  # An advisory can appear without any commit.
  schedule:
    - cron: "17 5 * * 1"
  workflow_call:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        # The upgrade is tested from an earlier commit.
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: echo "$PWD/target/debug" >> "$GITHUB_PATH"
      - name: Try the Action on Berth's own manifests
        uses: ./
        with:
          paths: deploy/base
          fail-on: warn
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - uses: helm/kind-action@v1
        with: {install_only: true}
      - run: tests/cluster/run-on-kind
  advisories:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - run: |
          . scripts/tools.sh
          need cargo-deny:cargo-deny
          cargo deny --locked check advisories
