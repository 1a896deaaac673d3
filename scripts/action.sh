#!/usr/bin/env bash
# The body of the GitHub Action. action.yml says what the variables hold.
set -euo pipefail
args=("--fail-on=${FAIL_ON:-deny}")
add() {
  local line
  while IFS= read -r line; do
    [ -z "$line" ] || args+=("$1$line")
  done <<<"$2"
}
add --policy= "${POLICY:-}"
add --cluster= "${CLUSTER:-}"
add --exclude= "${EXCLUDE:-}"
args+=(--)
add "" "${PATHS:-.}"
# The run below gives the exit code.
[ -z "${SARIF:-}" ] || berth validate -o sarif "${args[@]}" >"$SARIF" || true
berth validate -o github "${args[@]}"
