#!/usr/bin/env bash
# Completes a folder of binaries to a release: adds the chart, one-file manifests, an SBOM and checksums.
#   scripts/package.sh FOLDER IMAGE DIGEST
set -euo pipefail
usage="usage: scripts/package.sh FOLDER IMAGE DIGEST"
folder=$(realpath --canonicalize-existing "${1:?$usage}")
image=${2:?$usage}
digest=${3:?$usage}
cd "$(dirname "$0")/.."
# shellcheck source=scripts/tools.sh
. scripts/tools.sh
# shellcheck source=scripts/versions.sh
. scripts/versions.sh
need helm kustomize syft

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cp --recursive deploy "$work"

# The chart gets no digest, which would silently outweigh a tag that its user sets.
sed --in-place "s|^  repository: berth$|  repository: $image|" "$work/deploy/chart/values.yaml"
helm package "$work/deploy/chart" --destination "$folder"

(cd "$work/deploy/base" && kustomize edit set image "berth=$image:$version@$digest")
kustomize build "$work/deploy/base" >"$folder/berth.yaml"

# The image holds only the binary. The lock file also names the crates of tests and of other platforms.
SYFT_CHECK_FOR_APP_UPDATE=false syft scan file:Cargo.lock --quiet --source-name berth --source-version "$version" \
  --output "spdx-json=$folder/berth.spdx.json"

(cd "$folder" && rm --force SHA256SUMS && sha256sum -- * >"$work/SHA256SUMS")
mv "$work/SHA256SUMS" "$folder"
