#!/usr/bin/env bash
# stage.sh NAME [CMAKE_OPTION...] is one stage of run.sh. It adds each result to the summary as soon as it has it.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
kit=${KIT_DIR:-$here/../../.gpu-kit}
bin=$BUILD_DIR/bin
python=${PYTHON:-python3}
model=${MODEL:-resnet50} batch=${BATCH_SIZE:-256} steps=${STEPS:-50}
read -ra sizes <<<"${IMAGE_SIZE:-224 64}"
read -ra precisions <<<"${PRECISION:-bf16 fp16}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

summarise() { printf '%s\n' "$@" >>"$RESULTS_DIR/summary.txt"; }
has_trainer() { [[ -d $kit ]]; }

# show COMMAND... runs it, and keeps its output in $work/out too.
show() { "$@" 2>&1 | tee "$work/out"; }

# use_python_package VARIABLE NAME... points the variable, if it is unset, at the first of PyTorch's packages found.
use_python_package() {
  local name folder
  for name in "${@:2}"; do
    if [[ -z ${!1:-} ]] && folder=$("$python" -c "import nvidia.$name as p; print(list(p.__path__)[0])" 2>/dev/null); then
      export "$1=$folder"
    fi
  done
}

stage_build() {
  local nvcc_major torch_major targets=(trainer_cuda gpu_check gpu_ranks gpu_step) options=(-DTRAINER_KIT=)
  # PyTorch's libraries can be used only if PyTorch and nvcc have the same major version of CUDA.
  nvcc_major=$("${CUDACXX:-nvcc}" --version 2>/dev/null | sed -n 's/.*release \([0-9]*\).*/\1/p') || true
  torch_major=$("$python" -c 'import torch; print(torch.version.cuda.split(".")[0])' 2>/dev/null) || true
  if [[ -n $torch_major && $torch_major == "$nvcc_major" ]]; then
    use_python_package CUDNN_ROOT cudnn
    use_python_package NCCL_ROOT nccl
    use_python_package NVTX_ROOT "cu$torch_major" nvtx
    use_python_package CUBLAS_ROOT "cu$torch_major" cublas
  fi
  if type -P ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  if nvidia-smi -L &>/dev/null; then export CUDAARCHS=${CUDAARCHS:-native}; fi
  if has_trainer; then options=(-DTRAINER_KIT="$(realpath "$kit")") targets+=(trainer); fi

  # No stage may pass with a program of an earlier build.
  rm -f "$bin"/{trainer,gpu_*} "$BUILD_DIR/lib/libtrainer_cuda.so"
  cmake -S "$here" -B "$BUILD_DIR" "${options[@]}" "$@"
  cmake --build "$BUILD_DIR" --target "${targets[@]}" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(($(nproc) < 16 ? $(nproc) : 16))}"
}

stage_check() {
  local precision status=0
  for precision in "${precisions[@]}"; do
    show "$bin/gpu_check" "$precision" || status=1
    summarise "$(grep -E "^($precision|error):" "$work/out")"
  done
  return $status
}

# time_trainer SIZE PRECISION sets $ours to the images per second.
time_trainer() {
  if ! has_trainer; then
    show "$bin/gpu_step" "$model" "$1" "$batch" "$2" "$steps" && ours=$(tail -n 1 "$work/out")
    return
  fi
  # After the warm-up fp16's loss scale has come down to where no step is skipped.
  show "$bin/trainer" bench --backend cuda --autotune --model "$model" --num-classes 1000 --image-size "$1" \
    --batch-size "$batch" --precision "$2" --num-warmup-batches 15 --num-iters 1 --num-batches-per-iter "$steps" \
    --record "$BUILD_DIR/records/bench-$1-$2.json" || return
  ours=$(sed -n 's/^Total img\/sec.*: \([0-9.]*\) .*/\1/p' "$work/out")
  if grep -q 'wrongly' "$work/out"; then summarise "$(grep 'wrongly' "$work/out")"; fi
}

stage_bench() {
  local size precision ours gpu has_peer=1 status=0
  gpu=$("$bin/gpu_check" --identify)
  if ! "$python" -c "import torch, torchvision; assert torch.cuda.is_available() and '$model' in dir(torchvision.models)"; then
    has_peer=0
    summarise "Not run: PyTorch, since $python has no torchvision with $model that can use the GPU; set PYTHON"
  fi
  for precision in "${precisions[@]}"; do
    for size in "${sizes[@]}"; do
      summarise "$model, $size px, batch $batch, $precision:"
      time_trainer "$size" "$precision" || { status=1 && continue; }
      summarise "trainer $ours images/s on the $gpu"
      ((has_peer)) || continue
      show "$python" "$here/peer.py" "$model" "$size" "$batch" "$precision" "$steps" || { status=1 && continue; }
      # PyTorch's figure is appended to the line, so that ours is saved even if PyTorch runs out of time.
      sed -i "\$s|\$|$(awk -v ours="$ours" 'END { printf "; PyTorch %s images/s; ratio %.2f", $1, ours / $1 }' "$work/out")|" \
        "$RESULTS_DIR/summary.txt"
    done
  done
  return $status
}

last_top1() { sed -n 's/^Epoch .*val loss .* top-1 \([0-9.]*\)%.*/\1/p' "$1" | tail -n 1; }

# train NAME FLAG... trains in a folder of that name.
train() {
  show "$bin/trainer" --config "$kit/training.toml" --train-dir "$kit/train.pack" --val-dir "$kit/val.pack" \
    --backend cuda --precision "${precisions[0]}" --checkpoint-format "$work/$1/{epoch}.safetensors" --log-dir '' \
    --save-weights "$work/$1.safetensors" --record "$BUILD_DIR/records/train-$1.json" "${@:2}"
}

stage_train() {
  local on_gpu on_cpu stopped=0 status=0 margin=5
  if [[ ! -f $kit/cpu.log ]]; then
    summarise "Not run: training, for lack of images; give prepare.sh a data set"
    return
  fi
  train undisturbed
  on_gpu=$(last_top1 "$work/out") on_cpu=$(last_top1 "$kit/cpu.log")
  summarise "Training in ${precisions[0]}: $on_gpu% top-1, against $on_cpu% on the CPU"
  if ! awk "BEGIN { exit !($on_gpu >= $on_cpu - $margin) }"; then
    summarise "That is over $margin points less"
    status=1
  fi
  train resumed --time-limit 0.01s || stopped=$?
  train resumed
  if ((stopped == 75)) && cmp "$work/undisturbed.safetensors" "$work/resumed.safetensors"; then
    summarise "Stopped and resumed: the same weights, to the bit"
  else
    summarise "Stopped and resumed: not the same weights"
    status=1
  fi
  return $status
}

stage_kernels() {
  show "$bin/gpu_step" "$model" "${sizes[0]}" "$batch" "${precisions[0]}" "$steps" --kernels
  summarise "Time by kernel, $model, ${sizes[0]} px, batch $batch, ${precisions[0]}:" "$(grep '^|' "$work/out")"
}

stage_ranks() {
  if show "$bin/gpu_ranks"; then
    summarise "Two NCCL ranks on one GPU: every sum is right"
  elif grep -q 'could not connect the ranks' "$work/out"; then
    summarise "Not run: two NCCL ranks, which this NCCL does not connect on one GPU"
  else
    return 1
  fi
}

stage_sanitize() {
  local tool filter=--kernel-name status=0
  if ! type -P compute-sanitizer >/dev/null; then
    summarise "Not run: compute-sanitizer, which is not on PATH"
    return
  fi
  # Only our kernels are checked, because checking cuDNN's would take hours.
  if [[ $(compute-sanitizer --help) != *--kernel-name* ]]; then filter=--kernel-regex; fi
  for tool in memcheck racecheck synccheck; do
    if show compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no "$filter" kns=trainer \
      "$bin/gpu_check" --isolate "${precisions[0]}"; then
      summarise "compute-sanitizer's $tool: no errors"
    elif grep -q 'Device not supported' "$work/out"; then
      summarise "Not run: compute-sanitizer, which refuses this machine"
      return
    else
      summarise "compute-sanitizer's $tool: errors"
      status=1
    fi
  done
  return $status
}

stage_doctor() {
  local status=0
  if ! has_trainer; then
    summarise "Not run: trainer itself, for lack of $kit, which prepare.sh makes"
    return
  fi
  show "$bin/trainer" doctor --backend cuda --model "$model" --image-size "${sizes[0]}" --batch-size "$batch" \
    --precision "${precisions[0]}" || status=1
  summarise "$(grep -E '^(ok|FAIL) +(CUDA|cuDNN)' "$work/out")"
  return $status
}

"stage_$1" "${@:2}"
