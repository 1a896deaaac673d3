# shellcheck shell=bash
# Source this, then call `need PROGRAM:PACKAGE...`. A program that is not on PATH is installed from conda-forge.

need() {
  local prefix=${BERTH_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/berth/tools} missing=() wanted
  case :$PATH: in *":$prefix/bin:"*) ;; *) export PATH=${KUBE_BIN:+$KUBE_BIN:}$PATH:$prefix/bin ;; esac
  for wanted in "$@"; do
    command -v "${wanted%%:*}" >/dev/null || missing+=("${wanted#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "Put these on PATH, or install micromamba to have them fetched: ${missing[*]}" >&2
    return 1
  fi
  local verb=create
  [ ! -d "$prefix/conda-meta" ] || verb=install
  micromamba "$verb" --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${missing[@]}"
}

need_control_plane() {
  need kube-apiserver:kubernetes-server=1.34.3 kubectl:kubernetes-client=1.34.3 etcd:etcd openssl:openssl python3:python
}

# conda-forge's Prometheus has no promtool. Debian's is unpacked rather than installed, so that no service starts.
need_promtool() {
  local prefix=${BERTH_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/berth/tools}-debian
  export PATH=$PATH:$prefix/usr/bin
  command -v promtool >/dev/null && return
  mkdir -p "$prefix"
  [ "$(id -u)" != 0 ] || apt-get update -qq
  local package=prometheus
  ! apt-cache show promtool 2>/dev/null | grep -q '^Package' || package=promtool
  (cd "$prefix" && apt-get download -qq "$package" && dpkg-deb --extract ./"$package"_*.deb . && rm ./*.deb)
}
