#!/usr/bin/env bash
# Gathers, on a machine with a network, what run.sh needs to build the whole trainer on a machine without one.
set -euo pipefail
# shellcheck source=scripts/deps.sh
source "$(dirname "$0")/../../scripts/deps.sh"
kit=${KIT_DIR:-$root/.gpu-kit}

if (($# > 1)) || [[ $# == 1 && ! (-e $1/train && -e $1/val) ]]; then
  echo "Usage: ${0##*/} [DATA], where DATA has train/ and val/ with a few thousand JPEG files" >&2
  exit 2
fi

install_build_tools
mkdir -p "$kit"
kit=$(realpath "$kit")
(cd "$deps" && cp --archive --parents include/{CLI,fmt,nlohmann,toml++,j{config,error,morecfg,peglib}.h,utf8proc.h,xxhash.h} \
  lib/{libfmt*,libjpeg.so*,libutf8proc.so*,cmake/fmt,cmake/tomlplusplus} share/cmake/{CLI11,nlohmann_json} "$kit")

if (($#)); then
  if [[ -z ${TRAINER:-} ]]; then
    configure -DTRAINER_ONEDNN=ON
    build trainer
  fi
  trainer=${TRAINER:-$root/build/bin/trainer}
  rm -f "$kit/cpu.log"
  for split in train val; do "$trainer" pack "$1/$split" "$kit/$split.pack"; done
  cp "${TRAINING:-$root/benchmarks/gpu/training.toml}" "$kit/training.toml"
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  echo "Training on the CPU, for the accuracy that the GPU must reach ..."
  "$trainer" --config "$kit/training.toml" --train-dir "$kit/train.pack" --val-dir "$kit/val.pack" --no-cuda \
    --checkpoint-format "$work/{epoch}.safetensors" --log-dir '' --results-dir "$work" | tee "$work/log"
  mv "$work/log" "$kit/cpu.log"
fi
echo "$kit holds $(du -sm "$kit" | cut -f 1) MB. Take it along with the checkout, and run benchmarks/gpu/run.sh."
