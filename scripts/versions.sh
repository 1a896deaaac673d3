# shellcheck shell=bash disable=SC2034
# Source this for today's version, and for the release that an upgrade is tested from.

version=$(sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
released_version=0.2.0
released_commit=4c69744

has_released_source() {
  git cat-file -e "$released_commit^{commit}" 2>/dev/null
}

# extract_released_source FOLDER
extract_released_source() {
  mkdir -p "$1"
  git archive "$released_commit" | tar --extract --directory "$1"
}
