#!/usr/bin/env bash
# Builds the CUDA back end alone, checks it on this machine's first GPU, and times it beside PyTorch.
# It needs nvcc, CMake, cuDNN and NCCL, and no network. docs/gpu.md lists the variables that it reads.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=${BUILD_DIR:-$here/../../build-gpu}
python=${PYTHON:-python3}
model=${MODEL:-resnet50}
workload=("${IMAGE_SIZE:-224}" "${BATCH_SIZE:-256}" "${PRECISION:-fp16}" "${STEPS:-50}")
left_out=()

heading() { printf '\n== %s\n' "$*"; }

# use_python_package NAME VARIABLE points the variable at the copy that came with PyTorch, if it is unset.
use_python_package() {
  local folder
  if [[ -z ${!2:-} ]] && folder=$("$python" -c "import nvidia.$1 as p; print(list(p.__path__)[0])" 2>/dev/null); then
    export "$2=$folder"
  fi
}

# PyTorch's libraries go with PyTorch's CUDA, which must then be nvcc's too.
nvcc_major=$("${CUDACXX:-nvcc}" --version 2>/dev/null | sed -n 's/.*release \([0-9]*\).*/\1/p') || true
torch_major=$("$python" -c 'import torch; print(torch.version.cuda.split(".")[0])' 2>/dev/null) || true
if [[ -n $torch_major && $torch_major == "$nvcc_major" ]]; then
  use_python_package cudnn CUDNN_ROOT
  use_python_package nccl NCCL_ROOT
fi

heading Build
cmake -S "$here" -B "$build" "$@"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(($(nproc) < 16 ? $(nproc) : 16))}"

heading Conformance
"$build/bin/gpu_check"

if command -v compute-sanitizer >/dev/null; then
  # Only our kernels: races in cuDNN's are not ours to judge, and take hours to look for.
  filter=--kernel-name
  if [[ $(compute-sanitizer --help) != *--kernel-name* ]]; then filter=--kernel-regex; fi
  for tool in memcheck racecheck synccheck; do
    heading "Conformance under compute-sanitizer's $tool"
    compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no "$filter" kns=trainer \
      "$build/bin/gpu_check" --isolate
  done
else
  left_out+=("compute-sanitizer, which is not on PATH")
fi

heading "trainer: $model, ${workload[0]} px, batch ${workload[1]}, ${workload[2]}"
"$build/bin/gpu_step" "$model" "${workload[@]}" | tee "$build/trainer.txt"
summary="trainer $(tail -n 1 "$build/trainer.txt") images/s on the $(head -n 1 "$build/trainer.txt")"

if [[ $model != resnet* ]]; then
  left_out+=("PyTorch, which has no model $model")
elif "$python" -c 'import torch, torchvision; assert torch.cuda.is_available()' 2>/dev/null; then
  heading PyTorch
  "$python" "$here/peer.py" "$model" "${workload[@]}" | tee "$build/pytorch.txt"
  summary+=$(awk -v ours="$(tail -n 1 "$build/trainer.txt")" \
    'END { printf "; PyTorch %s images/s; ratio %.2f", $1, ours / $1 }' "$build/pytorch.txt")
else
  left_out+=("PyTorch, since $python has no torch and torchvision that can use the GPU; set PYTHON")
fi

heading Result
echo "$summary"
for part in "${left_out[@]}"; do echo "Not run: $part"; done
