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
env:
  # A newer Clippy has new lints. Keep it equal to `rust-version` in Cargo.toml.
  RUSTUP_TOOLCHAIN: "1.95"
  BERTH_PINNED_TOOLS: "true"
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        # The upgrade is tested from an earlier commit.
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v3
        with: {micromamba-version: 2.9.0-0}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run
      - run: echo "$PWD/target/debug" >> "$GITHUB_PATH"
      - name: Try the Action on Berth's own manifests
        uses: ./
        with:
          paths: deploy/base
          fail-on: warn
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v3
        with: {micromamba-version: 2.9.0-0}
      - uses: helm/kind-action@v1.14.0
        with: {install_only: true}
      - run: tests/cluster/run-on-kind
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v3
        with: {micromamba-version: 2.9.0-0}
      - run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          . scripts/tools.sh
          need cargo-deny
          cargo deny --locked check advisories
