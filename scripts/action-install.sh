#!/usr/bin/env bash
# Builds Berth for the GitHub Action, unless it is on PATH.
set -euo pipefail
! command -v berth || exit 0
# The runner's Rust may be too old, and the repository that is being checked may pin or configure its own.
cd "$(dirname "$0")/.."
version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
if ! command -v rustup >/dev/null; then
  echo "::error::Put berth on PATH, or rustup, with which the Action gets Rust $version."
  exit 2
fi
rustup toolchain install "$version" --profile minimal --no-self-update
rustup run "$version" cargo install --locked --path . --root "$RUNNER_TEMP/berth"
echo "$RUNNER_TEMP/berth/bin" >>"$GITHUB_PATH"
