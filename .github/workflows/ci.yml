name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: echo "$PWD/target/debug" >> "$GITHUB_PATH"
      - name: Try the Action on Berth's own manifests
        uses: ./
        with:
          paths: deploy/base
          fail-on: warn
