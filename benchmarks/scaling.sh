#!/usr/bin/env bash
# Installs Horovod, builds, and compares the two from one node of the test cluster to two. It needs root, for the
# cluster and its links. Arguments go to scaling.py.
set -euo pipefail
# shellcheck source=scripts/deps.sh
source "$(dirname "$0")/../scripts/deps.sh"
((EUID == 0)) || die "needs root, to start tests/mini-slurm and to slow its links"

"$root/run.sh" --build-only
install_environment "$deps/envs/torch" "$root/tests/environment.yml"
install_packages "$deps/envs/horovod" horovod pytorch torchvision
if [[ -z ${MINI_SLURM_DIR:-} ]]; then
  "$root/tests/install-system-packages.sh"
  cluster=$(mktemp -d /tmp/mini-slurm.XXXXXX)
  trap '"$root/tests/mini-slurm" down "$cluster"; rm -rf "$cluster"' EXIT
  "$root/tests/mini-slurm" up "$cluster"
  eval "$("$root/tests/mini-slurm" env "$cluster")"
fi
"$deps/envs/torch/bin/python" "$root/benchmarks/scaling.py" "$@"
