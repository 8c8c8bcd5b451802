#!/usr/bin/env bash
# Installs what is missing into .deps/, builds, trains briefly, measures 1 to N local cores, and writes the report.
# With --config it trains that recipe to its end instead.
set -euo pipefail
# shellcheck source=scripts/deps.sh
source "$(dirname "$0")/scripts/deps.sh"
# shellcheck source=jobscripts/common.sh
source "$root/jobscripts/common.sh"

usage="Usage: ./run.sh [--data DIR] [--build-only]
       ./run.sh --config RECIPE --data PATH

  --data DIR       Train on DIR/train and DIR/val instead of generated images
  --config RECIPE  Pack the folder or archive PATH, train this recipe on it, and write the report.
                   The same command continues a run that was stopped. A second --config overrides the first
  --build-only     Stop after the build

EPOCHS [3], BATCH_SIZE [32] and IMAGE_SIZE [64] change the training, or override the recipe.
TRAINER_RESULTS_DIR [results] says where the records and the report go."

data='' build_only=0 recipe=() recipe_name=''
parsed=$(getopt -n run.sh -o h -l config:,data:,build-only,build_only,help -- "$@") || refuse "see --help"
eval "set -- $parsed"
while [[ $1 != -- ]]; do
  case $1 in
    --config) recipe+=(--config "$2") recipe_name+=$(basename -- "$2" .toml)- && shift ;;
    --data) data=$2 && shift ;;
    --build?only) build_only=1 ;;
    *) echo "$usage" && exit ;;
  esac
  shift
done
(($# == 1)) || refuse "'$2' is no option; see --help"
if [[ $recipe_name ]]; then
  [[ $data ]] || refuse "--config needs --data, with the data set's folder or archive"
  [[ -e $data ]] || refuse "there is no '$data'; give --data the data set's folder or archive"
elif [[ $data && ! -e $data/train ]]; then
  refuse "--data needs a folder with train/ in it, and '$data' has none; an archive needs --config"
fi
if [[ $data ]]; then data=$(realpath -- "$data"); fi

install_build_tools
# shellcheck disable=SC2119 # The preset has all the options that are needed.
configure
build programs
bin=$root/build/bin
if ((build_only)); then echo "Built $bin/trainer and $bin/scaling-report." && exit; fi

# Other data, other recipes and other variables each get a run of their own.
train_recipe() {
  local name run results inputs=() split status=0
  recipe+=(${BATCH_SIZE:+--batch-size "$BATCH_SIZE"} ${IMAGE_SIZE:+--image-size "$IMAGE_SIZE"})
  # A mistyped recipe is refused before anything is packed. bench takes no --epochs.
  "$bin/trainer" bench "${recipe[@]}" --dry-run >/dev/null
  recipe+=(${EPOCHS:+--epochs "$EPOCHS"})
  name=$recipe_name$(cksum <<<"$data ${recipe[*]}" | cut -d ' ' -f 1)
  run=$root/checkpoints/$name results=${TRAINER_RESULTS_DIR:-$root/results}/$name

  # Packing takes seconds, and doing it each time leaves no stale copy of the data.
  printf '\n== Packing %s\n' "$data"
  for split in train val; do
    "$bin/trainer" pack "$data" "$run/$split.pack" --split $split
    inputs+=("--$split-dir" "$run/$split.pack")
  done

  printf '\n== Training\n'
  "$bin/trainer" "${recipe[@]}" "${inputs[@]}" --default keep-checkpoints=2 --results-dir "$results/records" \
    --log-dir "$results/logs/tensorboard" --checkpoint-format "$run/checkpoint-{epoch}.safetensors" \
    --save-weights "$run/weights.safetensors" || status=$?
  if ((status == 75)); then say "to continue, run this script again in the same way"; fi
  ((status == 0)) || exit $status

  printf '\n== Report\n'
  "$bin/scaling-report" "$results/records" -o "$results/report"
  echo "Weights: $run/weights.safetensors"
}
if [[ $recipe_name ]]; then
  train_recipe
  exit
fi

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
