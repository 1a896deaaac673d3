# shellcheck shell=bash
# Source this, then call `need PROGRAM...`. A program that is not on PATH is installed from conda-forge.
# With BERTH_PINNED_TOOLS=true so is every other that has a version here, so that a machine's own cannot change a result.

tools=${BERTH_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/berth/tools}
export PATH=${KUBE_BIN:+$KUBE_BIN:}$tools/bin:$PATH

install_packages() {
  if ! command -v micromamba >/dev/null; then
    echo "Put these on PATH, or install micromamba to have them fetched: $*" >&2
    return 1
  fi
  local verb=create
  [ ! -d "$tools/conda-meta" ] || verb=install
  # With --quiet, micromamba does not say that it failed.
  if ! micromamba "$verb" --quiet --yes --prefix "$tools" --override-channels --channel conda-forge "$@"; then
    echo "micromamba could not install these into $tools: $*" >&2
    return 1
  fi
  hash -r
}

package_of() {
  case $1 in
    actionlint) echo actionlint=1.7.12 ;;
    cargo-deny) echo cargo-deny=0.19.0 ;;
    conftest) echo conftest=0.68.0 ;;
    etcd) echo etcd=3.4.16 ;;
    helm) echo kubernetes-helm=4.2.0 ;;
    kube-apiserver) echo kubernetes-server=1.34.3 ;;
    kubectl) echo kubernetes-client=1.34.3 ;;
    kubelet) echo kubernetes-node=1.34.3 ;;
    kustomize) echo kustomize=5.8.1 ;;
    kyverno) echo kyverno-cli=1.17.1 ;;
    mypy) echo mypy=2.3.0 ;;
    opa) echo opa=1.17.0 ;;
    python3) echo python ;;
    ruff) echo ruff=0.16.9 ;;
    shellcheck) echo shellcheck=0.11.0 ;;
    syft) echo syft=1.44.0 ;;
    *) echo "$1" ;;
  esac
}

need() {
  local missing=() program package
  for program in "$@"; do
    package=$(package_of "$program")
    if [[ ${BERTH_PINNED_TOOLS:-} = true && $package = *=* ]]; then
      compgen -G "$tools/conda-meta/${package/=/-}-*" >/dev/null || missing+=("$package")
    else
      command -v "$program" >/dev/null || missing+=("$package")
    fi
  done
  [ ${#missing[@]} -eq 0 ] || install_packages "${missing[@]}"
}

need_control_plane() {
  need kube-apiserver etcd openssl python3
  # Many machines have some kubectl, but its way of reading files and of draining is what Berth is held against.
  [[ $(kubectl version --client 2>/dev/null) == *"Client Version: v1.34."* ]] || install_packages "$(package_of kubectl)"
}

# The oldest Kubernetes that Berth supports gets a prefix of its own. Run the suite on it with KUBE_BIN=$oldest_kube_bin.
oldest_kube_bin=$tools-oldest/bin
need_oldest_control_plane() {
  local tools=$tools-oldest
  [ -x "$oldest_kube_bin/kube-apiserver" ] || install_packages kubernetes-server=1.30.3
}

# mypy is compiled for one version of Python, often not the newest, so it gets a prefix and a Python of its own.
# Run it as "$mypy".
need_mypy() {
  local tools=$tools-mypy
  need mypy
  # shellcheck disable=SC2034
  mypy=$(PATH=$tools/bin:$PATH command -v mypy)
}

# conda-forge's Prometheus has no promtool. Debian's is unpacked rather than installed, so that no service starts.
need_promtool() {
  local prefix=$tools-debian
  export PATH=$PATH:$prefix/usr/bin
  command -v promtool >/dev/null && return
  mkdir -p "$prefix"
  [ "$(id -u)" != 0 ] || apt-get update -qq
  local package=prometheus
  ! apt-cache show promtool 2>/dev/null | grep -q '^Package' || package=promtool
  (cd "$prefix" && apt-get download -qq "$package" && dpkg-deb --extract ./"$package"_*.deb . && rm ./*.deb)
}

# BERTH names the binary to test; without it one is built.
need_berth() {
  if [ -z "${BERTH:-}" ]; then
    cargo build --locked
    BERTH=${CARGO_TARGET_DIR:-target}/debug/berth
  fi
  BERTH=$(realpath "$BERTH")
  export BERTH
}

# run_python_tests FOLDER [unittest arguments]
# Only the standard library is needed. -S leaves out installed packages, one of which could be called `tests`.
run_python_tests() {
  python3 -B -S -W ignore::ResourceWarning -m unittest discover --top-level-directory . --start-directory "$1" \
    --verbose "${@:2}"
}
