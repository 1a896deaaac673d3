#!/usr/bin/env bash
# The body of the GitHub Action. action.yml says what the variables hold.
set -euo pipefail
args=()
add() {
  local line
  while IFS= read -r line; do
    [ -z "$line" ] || args+=("$1$line")
  done <<<"$2"
}
case ${RENDER:-} in
  true) args+=(--render) ;;
  false) args+=(--no-render) ;;
  "") ;;
  *) echo "::error::The input 'render' must be true or false." && exit 2 ;;
esac
add --fail-on= "${FAIL_ON:-}"
add --values= "${VALUES:-}"
add --set= "${SET:-}"
add --namespace= "${NAMESPACE:-}"
add --baseline= "${BASELINE:-}"
add --policy= "${POLICY:-}"
add --cluster= "${CLUSTER:-}"
add --exclude= "${EXCLUDE:-}"
args+=(--)
add "" "${PATHS:-}"

# The report quotes the repository's files, and no line of those may be taken for a workflow command.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
berth validate "${args[@]}" || true
if [ -n "${SARIF:-}" ]; then
  # A run that cannot start prints nothing, which must not replace a report.
  report=$(berth validate -o sarif "${args[@]}" 2>/dev/null) || true
  [ -z "$report" ] || { printf '%s\n' "$report" >"$SARIF.new" && mv "$SARIF.new" "$SARIF"; }
fi
echo "::$token::"
# This run gives the exit code. What it would say on standard error has been said above.
berth validate -o github "${args[@]}" 2>/dev/null
