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

fail() {
  echo "::error::$1"
  exit 2
}

# Sets `base` to the commit of a revision, which is fetched if the clone lacks it.
use_revision() {
  base=$(git rev-parse --verify --quiet --end-of-options "$1^{commit}") && return
  local fetch=(git fetch --quiet --no-tags)
  # A depth would cut off the history of a full clone, which later steps may need.
  [ "$(git rev-parse --is-shallow-repository)" != true ] || fetch+=(--depth=1)
  "${fetch[@]}" -- origin "${1#origin/}" ||
    fail "Cannot fetch the base. Check its name, or check out with 'fetch-depth: 0'."
  base=$(git rev-parse --verify 'FETCH_HEAD^{commit}')
}

# Berth compares with the base as it stands, so any other commit would count others' changes as the pull request's.
use_base_of_pull_request() {
  local parents
  # The commit itself still names the parents that a shallow clone hides.
  parents=$(git cat-file commit HEAD | sed -n '/^$/q; s/^parent //p') || fail "Check out the repository first."
  if [ "$(sed -n 2p <<<"$parents")" = "$PULL_REQUEST_HEAD" ]; then
    # This is GitHub's merge commit. The event's base can be older than the one that it was made on.
    use_revision "$(sed -n 1p <<<"$parents")"
  else
    use_revision "$PULL_REQUEST_BASE"
    base=$(git merge-base "$base" HEAD) ||
      fail "Cannot find where the pull request branched off. Check out its merge commit, or use 'fetch-depth: 0'."
  fi
}

# Outside a pull request there may be no base. Every object then counts as the change.
add_base() {
  local base=${BASE:-}
  if [ -z "$base" ]; then
    [ -z "${PULL_REQUEST_BASE:-}" ] || use_base_of_pull_request
  elif [ ! -d "$base" ]; then
    use_revision "$base"
  fi
  add --base= "$base"
}

case ${RENDER:-} in
  true) args+=(--render) ;;
  false) args+=(--no-render) ;;
  "") ;;
  *) fail "The input 'render' must be true or false." ;;
esac
case ${LIVE:-} in
  true) args+=(--live) ;;
  false | "") ;;
  *) fail "The input 'live' must be true or false." ;;
esac
case ${PLAN:-} in
  true)
    command=plan
    [ -z "${BASELINE:-}${FAIL_ON:-}" ] || fail "The inputs 'baseline' and 'fail-on' do not go with 'plan'."
    add_base
    ;;
  false | "")
    command=validate
    [ -z "${BASE:-}${COMMENT:-}" ] || fail "The inputs 'base' and 'comment' need 'plan: true'."
    ;;
  *) fail "The input 'plan' must be true or false." ;;
esac
add --fail-on= "${FAIL_ON:-}"
add --values= "${VALUES:-}"
add --set= "${SET:-}"
add --namespace= "${NAMESPACE:-}"
add --baseline= "${BASELINE:-}"
add --policy= "${POLICY:-}"
add --cluster= "${CLUSTER:-}"
add --kubeconfig= "${KUBECONFIG_FILE:-}"
add --context= "${CONTEXT:-}"
add --exclude= "${EXCLUDE:-}"
args+=(--)
add "" "${PATHS:-}"

# The report quotes the repository's files, and no line of those may be taken for a workflow command.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
berth "$command" "${args[@]}" || true
if [ -n "${SARIF:-}" ]; then
  # A run that cannot start prints nothing, which must not replace a report.
  report=$(berth "$command" -o sarif "${args[@]}" 2>/dev/null) || true
  [ -z "$report" ] || { printf '%s\n' "$report" >"$SARIF.new" && mv "$SARIF.new" "$SARIF"; }
fi
if [ "$command" = plan ]; then
  report=$(berth plan -o markdown "${args[@]}" 2>/dev/null) || true
  for file in "${GITHUB_STEP_SUMMARY:-}" "${COMMENT:-}"; do
    if [ -n "$report" ] && [ -n "$file" ]; then
      # The empty line keeps it apart from the plan of a next step, such as for another cluster.
      printf '%s\n\n' "$report" >>"$file"
    fi
  done
fi
echo "::$token::"
# This run gives the exit code. What it would say on standard error has been said above.
berth "$command" -o github "${args[@]}" 2>/dev/null
