#!/usr/bin/env bash
# Installs what is missing into .deps/, builds, trains briefly, measures 1 to N local cores, and writes the report.
set -euo pipefail
# shellcheck source=scripts/deps.sh
source "$(dirname "$0")/scripts/deps.sh"
# shellcheck source=jobscripts/common.sh
source "$root/jobscripts/common.sh"

usage="Usage: ./run.sh [--data DIR] [--build-only]

  --data DIR    Train on DIR/train and DIR/val instead of generated images
  --build-only  Stop after the build

EPOCHS [3], BATCH_SIZE [32] and IMAGE_SIZE [64] change the training, TRAINER_RESULTS_DIR [results] where it goes."

data='' build_only=0
parsed=$(getopt -n run.sh -o h -l data:,build-only,build_only,help -- "$@") || refuse "see --help"
eval "set -- $parsed"
while [[ $1 != -- ]]; do
  case $1 in
    --data)
      [[ -e $2/train ]] || refuse "--data needs a folder with train/ in it, and '$2' has none"
      data=$(realpath "$2") && shift
      ;;
    --build?only) build_only=1 ;;
    *) echo "$usage" && exit ;;
  esac
  shift
done
(($# == 1)) || refuse "'$2' is no option; see --help"

install_build_tools
# shellcheck disable=SC2119 # The preset has all the options that are needed.
configure
build programs
bin=$root/build/bin
if ((build_only)); then echo "Built $bin/trainer and $bin/scaling-report." && exit; fi

work=(--image-size "${IMAGE_SIZE:-64}")
if [[ $data ]]; then
  name=${data##*/}-$(cksum <<<"$data" | cut -d ' ' -f 1)
  work+=(--train-dir "$data/train")
else
  name=demo data=$root/build/demo-data
  echo "No --data was given, so this trains on generated images, and times random ones. No data set is downloaded."
  [[ -f $data/wnids.txt ]] || "$bin/make-demo-data" "$data"
fi
name+=-${IMAGE_SIZE:-64}px
results=${TRAINER_RESULTS_DIR:-$root/results}/$name
validation=()
if [[ -e $data/val ]]; then validation=(--val-dir "$data/val"); fi

printf '\n== Training ResNet50\n'
"$bin/trainer" "${work[@]}" --train-dir "$data/train" "${validation[@]}" --epochs "${EPOCHS:-3}" \
  --batch-size "${BATCH_SIZE:-32}" --base-lr 0.003 --warmup-epochs 0 --results-dir "$results/records" \
  --log-dir "$results/logs/tensorboard" --keep-checkpoints 1 \
  --checkpoint-format "$root/checkpoints/$name/checkpoint-{epoch}.safetensors"

printf '\n== Measuring from one core to all\n'
TRAINER_SITE=generic "$jobscripts/sweep.sh" --local --batch 16 --results-dir "$results" -- "${work[@]}" \
  --num-warmup-batches 2 --num-batches-per-iter 3
