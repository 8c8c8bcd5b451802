# shellcheck shell=sh
export TRAINER_JOBSCRIPTS="$CONDA_PREFIX/share/trainer/jobscripts"
