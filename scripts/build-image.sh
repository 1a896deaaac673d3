#!/usr/bin/env bash
# Builds the Dockerfile without pulling anything: its builder is made from Debian's packages and this machine's Rust.
#   scripts/build-image.sh TAG
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/images.sh
. scripts/images.sh
tag=${1:?usage: scripts/build-image.sh TAG}

trap remove_builder_image EXIT
make_builder_image .
build_image "$tag" .
