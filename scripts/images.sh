# shellcheck shell=bash
# Source this to make images from packages, on a machine that cannot pull any.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# make_debian_image TAG PACKAGE...
make_debian_image() {
  local tag=$1
  shift
  if ! command -v mmdebstrap >/dev/null; then
    as_root apt-get update -qq
    as_root apt-get install --yes -qq mmdebstrap debian-archive-keyring >/dev/null
  fi
  as_root mmdebstrap --quiet --variant=essential --include="$*" bookworm - | docker import - "$tag" >/dev/null
}

builder_image=berth-builder:$$

# make_builder_image SOURCE...
# It holds this machine's Rust and the crates that each folder's Cargo.toml needs, so that a build takes no network.
make_builder_image() (
  local manifests=("${@/%//Cargo.toml}") files container
  files=$(mktemp --directory)
  trap 'rm -rf "$files"' EXIT
  cargo vendor --quiet --locked --manifest-path "${manifests[0]}" "${manifests[@]/#/--sync=}" "$files/vendor"
  mkdir "$files/.cargo"
  printf '%s\n' 'source.crates-io.replace-with = "vendor"' 'source.vendor.directory = "/vendor"' \
    >"$files/.cargo/config.toml"

  make_debian_image "$builder_image" gcc libc6-dev
  container=$(docker create "$builder_image" true)
  trap 'rm -rf "$files"; docker rm "$container" >/dev/null' EXIT
  tar --create --directory "$files" .cargo vendor | docker cp - "$container:/"
  tar --create --directory "$(rustc --print sysroot)" bin lib | docker cp - "$container:/usr/local"
  docker commit --change "LABEL builder=$builder_image" "$container" "$builder_image" >/dev/null
)

# build_image TAG SOURCE
# PROFILE names another Cargo profile than `release`.
build_image() {
  docker build --force-rm --network=none --file Dockerfile --tag "$1" \
    --build-arg "BUILDER=$builder_image" --build-arg "PROFILE=${PROFILE:-release}" "$2"
}

# The stages that were built on the builder carry its label.
remove_builder_image() {
  docker image prune --all --force --filter "label=builder=$builder_image" >/dev/null
  remove_images "$builder_image"
}

remove_images() {
  local image
  for image in "$@"; do
    if docker image inspect "$image" >/dev/null 2>&1; then
      docker image rm "$image" >/dev/null
    fi
  done
}
