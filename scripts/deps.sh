# shellcheck shell=bash
# The scripts that build or install from conda-forge source this file. It sets $root and $deps.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
deps=$root/.deps

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

package_manager() {
  local tool
  for tool in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    if type -P "$tool"; then return; fi
  done
  die "needs micromamba, mamba or conda; get one with no root:" \
    "\"\$SHELL\" <(curl -L https://micro.mamba.pm/install.sh)"
}

# install_packages PREFIX SPEC... does nothing when PREFIX already has exactly these.
install_packages() {
  local prefix=$1 stamp=$1/.packages action=create tool
  shift
  if [[ -f $stamp && $(<"$stamp") == "$*" ]]; then return; fi
  tool=$(package_manager) || exit
  if [[ -d $prefix/conda-meta ]]; then action=install; fi
  echo "Installing from conda-forge into $prefix ..."
  "$tool" "$action" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" ||
    die "could not install into $prefix; check the network and the free space, then run this again"
  echo "$*" >"$stamp"
}

# install_environment PREFIX FILE installs the dependencies that a conda environment file lists.
install_environment() {
  local specs
  mapfile -t specs < <(sed -n '/^dependencies:/,$ s/^  - //p' "$2")
  if [[ $(uname -m) == aarch64 ]]; then specs=("${specs[@]/linux-64/linux-aarch64}"); fi
  install_packages "$1" "${specs[@]}"
}

# install_with_pip NAME SPEC... makes .deps/envs/NAME, unless it has exactly these. It needs .deps/envs/torch.
install_with_pip() {
  local prefix=$deps/envs/$1
  shift
  if [[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]]; then return; fi
  "$deps/envs/torch/bin/python" -m venv "$prefix"
  "$prefix/bin/pip" install --quiet "$@"
  echo "$*" >"$prefix/.packages"
}

install_build_tools() { install_environment "$deps" "$root/environment.yml"; }

# configure CMAKE_OPTION... sets up build/ with the compiler and libraries in .deps/.
configure() {
  mkdir -p "$root/build"
  # CMake itself reads CUDAARCHS only when it configures a folder for the first time.
  "$deps/bin/cmake" -S "$root" --preset default ${CUDAARCHS:+"-DCMAKE_CUDA_ARCHITECTURES=$CUDAARCHS"} "$@" \
    >"$root/build/configure.log" || die "CMake failed; its log is in build/configure.log"
}

# The default is at most 16 jobs, since a login node has many other users.
build_jobs() { echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$(($(nproc) < 16 ? $(nproc) : 16))}"; }

# build TARGET... builds in build/.
build() { "$deps/bin/cmake" --build "$root/build" --parallel "$(build_jobs)" --target "${@:-all}"; }
