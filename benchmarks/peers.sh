#!/usr/bin/env bash
# Installs Horovod, PyTorch and TensorFlow, builds, and compares the trainer with them. Arguments go to peers.py.
set -euo pipefail
# shellcheck source=scripts/deps.sh
source "$(dirname "$0")/../scripts/deps.sh"

install_build_tools
configure -DTRAINER_BENCHMARKS=ON
build trainer kernels_benchmark
install_environment "$deps/envs/torch" "$root/tests/environment.yml"
install_packages "$deps/envs/horovod" horovod pytorch torchvision
install_with_pip tensorflow tensorflow
if [[ " $* " == *" --jax "* ]]; then install_with_pip jax jax; fi
exec "$deps/envs/torch/bin/python" "$root/benchmarks/peers.py" "$@"
