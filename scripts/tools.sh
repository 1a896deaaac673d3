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
